"""Print the results that depend on how a card rounds and in which order it works, a JSON line each."""

import itertools
import json
import math
import zlib

import torch
import torch.nn.functional as F


def show(name, **figures):
    print(json.dumps({"name": name, **figures}), flush=True)


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=torch.cfloat if dtype.is_complex else None).to(dtype)


def precision(name, function, *given):
    """TF32's error is about 3e-4, and float32's under 1e-6."""
    wide = torch.cdouble if given[0].is_complex() else torch.double
    found = []
    for tensors in [x.cuda() for x in given], [x.to(wide) for x in given]:
        result = function(*(x.requires_grad_() for x in tensors))
        slope = torch.arange(result.numel()).cos().view(result.shape).to(result)
        found.append([result, *torch.autograd.grad(result, tensors[:2], slope)])
    errors = [((a.cpu() - b).norm() / b.norm()).item() for a, b in zip(*found, strict=True)]
    show(name, is_tf32=str([error > 2e-5 for error in errors]), why=[f"{e:.1e}" for e in errors])


def recurrent(kind, width):
    def run(x, *weights):
        layer = kind(width, width, bias=False).to(x)
        named = dict(zip(("weight_ih_l0", "weight_hh_l0"), weights, strict=True))
        return torch.func.functional_call(layer, named, x)[0]

    return (
        run,
        noise(5, 16, width),
        *(w.detach() for w in kind(width, width, bias=False).parameters()),
    )


torch.manual_seed(0)
LAYERS = [(2, c, k, 8, 3, 1) for c in (1, 3, 4, 8, 16, 32, 64) for k in (1, 4, 8, 16, 64)]
for (n, side), channels in itertools.product([(1, 8), (16, 32)], [(3, 64), (8, 8), (64, 64)]):
    LAYERS += [(n, *channels, side, taps, 1) for taps in (1, 3, 7)]
LAYERS += [(8, 64, 64, 16, 3, groups) for groups in (2, 8, 32, 64)]
for batch, given, made, side, taps, groups in LAYERS:
    for layout in torch.contiguous_format, torch.channels_last:
        x, w = noise(batch, given, side, side), noise(made, given // groups, taps, taps)
        precision(
            f"conv2d {batch} {given} {made} {side} {taps} {groups} {layout}",
            lambda x, w, g=groups, p=taps // 2: F.conv2d(x, w, padding=p, groups=g),
            *(t.contiguous(memory_format=layout) for t in (x, w)),
        )
precision("conv1d", F.conv1d, noise(8, 64, 100), noise(64, 64, 3))
precision("conv3d", F.conv3d, noise(2, 32, 8, 8, 8), noise(32, 32, 3, 3, 3))
precision("conv_transpose2d", F.conv_transpose2d, noise(8, 64, 16, 16), noise(64, 64, 3, 3))
for kind, width in itertools.product((torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN), (8, 128)):
    precision(f"{kind.__name__} {width}", *recurrent(kind, width))
for setting in "highest", "high", "medium":
    torch.set_float32_matmul_precision(setting)
    for m, k, n in [*itertools.product((1, 2, 16, 256), repeat=3), (20, 30, 10), (255, 255, 255)]:
        if setting == "high" or m == k == n == 256:
            precision(f"mm {setting} {m} {k} {n}", torch.mm, noise(m, k), noise(k, n))
    precision(f"bmm {setting}", torch.bmm, noise(4, 64, 64), noise(4, 64, 64))
    precision(f"linear {setting}", F.linear, noise(64, 64), noise(64, 64), noise(64))
    precision(
        f"complex mm {setting}", torch.mm, *(noise(128, 128, dtype=torch.cfloat) for _ in "ab")
    )
    precision(f"attention {setting}", F.scaled_dot_product_attention, *noise(3, 2, 4, 64, 32))

# The last bits show how a factor is rounded.
steps = (1 + torch.arange(16.0) * 2**-13).cuda()
for size in 16, 64, 512, 2048:
    factors, unit = steps.repeat(size, size // 16), torch.eye(size, device="cuda")
    for name, (a, b) in {
        "nn": (factors, unit),
        "nt": (factors, unit.t()),
        "tn": (unit.t(), factors),
        "ff": (unit, factors.t().contiguous().t()),
    }.items():
        show(f"rounding mm {name} {size}", items=((a @ b)[0, :16] - 1).mul(2**13).tolist())
    for layout in torch.contiguous_format, torch.channels_last:
        image = steps.repeat(4, size, 16, 1).contiguous(memory_format=layout)
        made = F.conv2d(image, F.pad(unit[..., None, None], (1, 1, 1, 1)), padding=1)
        show(f"rounding conv2d {size} {layout}", items=(made[0, 0, 0] - 1).mul(2**13).tolist())
torch.set_float32_matmul_precision("highest")

SHAPES = [((100,), 0), ((3000,), 0), ((50000,), 0), ((3000, 2), 0), ((2, 3000), 1), ((64, 100), 1)]
SHAPES += [((5000, 20), 1), ((8, 300, 5), 1), ((3, 7), 1)]
for dtype, (shape, dim) in itertools.product((torch.half, torch.bfloat16, torch.float), SHAPES):
    ramp = torch.arange(math.prod(shape)).mul(37).remainder(101).view(shape)
    for name, x in ("cumsum", ramp / 100), ("cumprod", 1 + (ramp - 50) / 3000), ("sum", ramp / 100):
        result = getattr(x.to(dtype).cuda(), name)(dim).cpu().float().flatten()
        some = result[:: -(-len(result) // 6)].tolist()
        show(f"{name} {dtype} {shape} {dim}", items=some, bits=str(zlib.crc32(result.numpy())))

for count, k in (8, 3), (100, 10), (5000, 10), (200000, 10):
    tied = torch.arange(count).remainder(3).float().cuda()
    show(f"topk of ties {count}", places=str(tied.topk(k).indices.tolist()))
    show(f"sort of ties {count}", places=str(tied.sort().indices[:k].tolist()))
    show(
        f"others of ties {count}",
        places=str([f(0).indices.item() for f in (tied.max, tied.median, tied.mode)]),
    )
    into, places, values = torch.zeros(3).cuda(), tied.long(), torch.arange(count).float().cuda()
    show(
        f"writes to one place {count}",
        why=[
            into.scatter(0, places, values).tolist(),
            into.index_put((places,), values).tolist(),
            into.index_copy(0, places, values).tolist(),
        ],
    )

for name, matrix in {
    "zeros": torch.zeros(3, 2),
    "ones": torch.ones(3, 2),
    "column": torch.tensor([[1.0, 0], [2, 0], [3, 0]]),
    "wide": torch.ones(2, 3),
}.items():
    try:
        found = str(
            torch.linalg.lstsq(matrix.cuda(), torch.ones(len(matrix), 1).cuda()).solution.tolist()
        )
    except RuntimeError as error:
        found = type(error).__name__
    show(f"lstsq {name}", outcome=found)
