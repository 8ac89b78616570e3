"""Element-wise kernels against CPU PyTorch."""

import math

import pytest
import torch
import torch.nn.functional as F
from operands import DTYPES, REALS, cases, compare

aten = torch.ops.aten

EXACT_UNARY = "neg abs sign relu floor ceil trunc round"
ROUNDED_UNARY = "reciprocal sqrt rsqrt exp expm1 log log1p log2 sin cos tan tanh erf sigmoid silu"
EXACT_BINARY = "maximum minimum eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor"
ROUNDED_BINARY = "add sub mul div pow"


def operator(name, chance):
    """Return the operator or its in-place form, and whether it is the latter."""
    in_place = chance.random() < 0.3 and hasattr(aten, name + "_")
    owner = torch.Tensor if hasattr(torch.Tensor, name) else aten
    return getattr(owner, name + "_" * in_place), in_place


@pytest.mark.parametrize("name", (EXACT_UNARY + " " + ROUNDED_UNARY).split())
def test_unary(name):
    done = 0
    for chance in cases(name, 60):
        function, in_place = operator(name, chance)
        x = chance.tensor(chance.shape(), chance.dtype(), repeats=not in_place)
        done += compare(function, x, ulps=0 if name in EXACT_UNARY.split() else 4, scale=1e-3)
    assert done > 30


@pytest.mark.parametrize("name", (EXACT_BINARY + " " + ROUNDED_BINARY).split())
def test_binary_with_broadcasting_and_promotion(name):
    done = 0
    among = DTYPES[:6] if name.startswith("bitwise") else DTYPES
    for chance in cases(name, 200):
        function, in_place = operator(name, chance)
        shape, dtype = chance.shape(), chance.dtype(among)
        a = chance.tensor(
            shape if in_place else chance.broadcastable(shape), dtype, None, not in_place
        )
        other = dtype if chance.random() < 0.6 else chance.dtype(among)
        b = chance.tensor(chance.broadcastable(shape), other)
        if chance.random() < 0.3 and not name.endswith("imum"):
            b = chance.scalar()
            if name in ("add", "sub", "mul", "div") and chance.random() < 0.5:
                function = getattr(aten, name + "_" * in_place).Scalar  # as foreach operators do
        if name == "pow" and dtype in REALS[:2] and not torch.is_tensor(b):
            a = a.float()  # the CPU's half-precision kernel has other limits at infinity
        done += compare(function, a, b, ulps=0 if name in EXACT_BINARY.split() else 2)
    assert done > 80


def in_float32(function):
    """A GPU rounds a half-precision result once; the CPU may round on the way."""

    def widen(x):
        return x.float() if torch.is_tensor(x) and x.dtype in REALS[:2] else x

    return lambda *arguments: function(*map(widen, arguments))


WITH_PARAMETERS = {
    "add": lambda a, b, c, s: a.add(b, alpha=s),
    "sub_": lambda a, b, c, s: a.sub_(b, alpha=s),
    "addcmul": lambda a, b, c, s: a.addcmul(b, c, value=s),
    "addcmul_": lambda a, b, c, s: a.addcmul_(b, c, value=s),
    "addcdiv_": lambda a, b, c, s: a.addcdiv_(b, c, value=s),
    "lerp_": lambda a, b, c, s: a.lerp_(b, s),
    "lerp": lambda a, b, c, s: a.lerp(b, c),
    "pow": lambda a, b, c, s: a.pow(s),
}


@pytest.mark.parametrize("name", WITH_PARAMETERS)
def test_arithmetic_with_parameters(name):
    done, function = 0, WITH_PARAMETERS[name]
    for chance in cases(name):
        shape, dtype = chance.shape(), chance.dtype()
        a = chance.tensor(shape, dtype, special=False, repeats=False)
        b, c = (chance.tensor(chance.broadcastable(shape), dtype, False) for _ in range(2))
        scalar = chance.choice([1, 2, 3, -1, -2, 0, 0.5, -0.5, 0.75, True])
        oracle = (
            (lambda a, *rest: in_float32(function)(a.clone(), *rest)) if dtype in REALS else None
        )
        done += compare(function, a, b, c, scalar, ulps=2, scale=32, oracle=oracle)
    assert done > 50


CHOICES = {
    "clamp": lambda a, b, mask, low, high: a.clamp(low, high),
    "clamp_": lambda a, b, mask, low, high: a.clamp_(low, high),
    "clamp from below": lambda a, b, mask, low, high: a.clamp(min=low),
    "clamp_min": lambda a, b, mask, low, high: a.clamp_min(low),
    "clamp_max_": lambda a, b, mask, low, high: a.clamp_max_(high),
    "where": lambda a, b, mask, low, high: torch.where(mask, a, b),
}


@pytest.mark.parametrize("name", CHOICES)
def test_choices_are_exact(name):
    done = 0
    for chance in cases(name):
        shape, dtype = chance.shape(), chance.dtype()
        a = chance.tensor(shape, dtype, repeats=False)
        b, mask = (chance.tensor(chance.broadcastable(shape), d) for d in (dtype, torch.bool))
        bounds = [chance.choice([0, 1, -2, 0.1, 2.5, math.inf]) for _ in range(2)]
        done += compare(CHOICES[name], a, b, mask, *bounds)
    assert done > 60


ACTIVATIONS = {
    "gelu": lambda grad, x: F.gelu(x),
    "gelu by tanh": lambda grad, x: F.gelu(x, approximate="tanh"),
    "gelu_backward": lambda grad, x: aten.gelu_backward(grad, x),
    "threshold_backward": lambda grad, x: aten.threshold_backward(grad, x, 0.5),
    "native_dropout_backward": lambda grad, x: aten.native_dropout_backward(grad, x > 0, 1.25),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_and_their_gradients(name):
    function = ACTIVATIONS[name]
    for chance in cases(name, 60):
        shape, dtype = chance.shape(), chance.dtype(REALS)
        grad, x = (chance.tensor(shape, dtype, "gelu" not in name) for _ in range(2))
        # oneDNN, and CUDA's dropout, have layouts of their own.
        assert compare(
            function,
            grad,
            x,
            ulps=4,
            scale=8,
            strides=name == "threshold_backward",
            oracle=lambda grad, x: function(grad.double(), x.double()),
        )


@pytest.mark.parametrize("name", ["add_", "mul_", "copy_"])
def test_operands_that_share_memory(name):
    """The same items and interleaved ones are fine; a shifted overlap is the CPU's error."""
    outcomes = set()
    for chance in cases(name):
        base = chance.tensor([6, 8], chance.dtype(), repeats=False)
        pair = chance.choice([(base, base), (base[:, ::2], base[:, 1::2]), (base[:3], base[3:])])
        if chance.random() < 0.3:
            base = base.contiguous()
            pair = chance.choice(
                [(base[1:], base[:-1]), (base, base[0]), (base[:1].expand(2, 8), base[2:4])]
            )
        outcomes.add(compare(getattr(torch.Tensor, name), *pair))
    assert outcomes == {True, False}


def test_a_cpu_scalar_tensor_is_an_operand():
    for chance in cases("host scalar"):
        x = chance.tensor(chance.shape(), chance.dtype(DTYPES[1:]))
        scalar = torch.tensor(3, dtype=chance.dtype(DTYPES[1:]))
        assert compare(lambda x, scalar=scalar: scalar - x * scalar, x, ulps=2)


def test_division_by_a_number_multiplies_by_its_reciprocal():
    x = torch.arange(1.0, 1000.0)
    assert not torch.equal(x / 3, x * (1 / 3))
    assert torch.equal((x.cuda() / 3).cpu(), x * (1 / 3))


def test_lazy_bits_and_other_dtypes_take_the_generic_path():
    z = torch.tensor([1 + 2j, -3j], device="cuda")
    assert (z.conj() + z).tolist() == [2, 0]
    assert (z.conj().imag * 2).tolist() == [-4, 6]


def test_a_write_ends_copy_on_write():
    original = torch.ones(4, device="cuda")
    lazy = torch._lazy_clone(original)
    lazy.add_(lazy)
    assert (original.tolist(), lazy.tolist()) == ([1] * 4, [2] * 4)
