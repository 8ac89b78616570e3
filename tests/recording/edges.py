"""Print what conversions and element-wise operators give for extreme items, a JSON line each."""

import itertools
import json
import math
import warnings

import torch

REALS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 300.0, -200.0, 70000.0, 1e10, -1e10, 1e-40, 3e38]
REALS += [math.inf, -math.inf, math.nan]
WHOLE = [0, 1, -1, 2, -3, 7, 31, 32, 64, 200]
FLOATS = torch.float32, torch.float16, torch.bfloat16, torch.float64
INTEGERS = torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64
OTHERS = (
    torch.bool,
    torch.uint16,
    torch.uint32,
    torch.uint64,
    torch.float8_e4m3fn,
    torch.float8_e5m2,
)
UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfc erfinv exp exp2 expm1 floor
    frac lgamma log log10 log1p log2 logit neg reciprocal relu round rsqrt sigmoid sign signbit sin sinc
    sinh sqrt square tan tanh trunc nan_to_num angle i0""".split()  # noqa: SIM905
ACTIVATIONS = """gelu silu mish elu selu softplus hardswish hardsigmoid hardtanh leaky_relu logsigmoid
    softsign relu6 hardshrink softshrink""".split()  # noqa: SIM905
BINARY = """add sub mul div floor_divide remainder fmod pow maximum minimum fmax fmin atan2 copysign hypot
    logaddexp xlogy heaviside nextafter clamp_min clamp_max ldexp gcd bitwise_left_shift
    bitwise_right_shift""".split()  # noqa: SIM905


def items(dtype):
    if dtype.is_floating_point:
        return torch.tensor(REALS, dtype=torch.float64).to(dtype).cuda()
    limits = torch.iinfo(dtype)
    return torch.tensor([*WHOLE, limits.min, limits.max]).to(dtype).cuda()


def show(name, function, *arguments, **options):
    try:
        result = function(*arguments, **options).cpu().flatten()
    except RuntimeError as error:
        print(json.dumps({"name": name, "outcome": type(error).__name__}))
        return
    is_real = result.is_floating_point()
    found = [float(f"{x:.7g}") for x in result.double().tolist()] if is_real else result.tolist()
    tolerance = max(2 * torch.finfo(result.dtype).eps, 1e-5) if is_real else 0
    print(json.dumps({"name": name, "items": found, "tolerance": tolerance}))


warnings.simplefilter("ignore")
for source, target in itertools.product(FLOATS + INTEGERS[3:], FLOATS + INTEGERS + OTHERS):
    show(f"to {source} {target}", items(source).to, target)
for dtype in FLOATS + INTEGERS:
    x = items(dtype)
    for name in UNARY if dtype in FLOATS else ("abs", "neg", "square"):
        show(f"{name} {dtype}", getattr(torch, name), x)
    for name in ACTIVATIONS if dtype in FLOATS else ():
        show(f"{name} {dtype}", getattr(torch.nn.functional, name), x)
    pairs = x.repeat_interleave(len(x)), x.repeat(len(x))
    for name in BINARY:
        show(f"{name} {dtype}", getattr(torch, name), *pairs)
    show(f"truncating div {dtype}", torch.div, *pairs, rounding_mode="trunc")
    for name, number in itertools.product(BINARY[:8], (0, 3, -2, 0.5, 1e-6, 70000.0)):
        show(f"{name} {dtype} by {number}", getattr(torch, name), x, number)
