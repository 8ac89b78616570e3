"""Print how calls that mix devices end, one JSON line a call."""

import json

import torch
import torch.nn.functional as F

GPU, OTHER, CPU = "cuda:0", "cuda:1", "cpu"


def x(device, *sizes, dtype=None):
    return torch.ones(sizes, dtype=dtype, device=device)


def i(device, *sizes):
    return torch.zeros(sizes, dtype=torch.long, device=device)


def assign(target, index, value):
    target[index] = value
    return target


CALLS = {
    "add": lambda a, b: x(a, 2) + x(b, 2),
    "add scalar": lambda a, b: x(a, 2) + x(b),
    "add two scalars": lambda a, b: x(a) + x(b),
    "add_": lambda a, b: x(a, 2).add_(x(b, 2)),
    "add_ to scalar": lambda a, b: x(a).add_(x(b)),
    "mul_ scalar": lambda a, b: x(a, 2).mul_(x(b)),
    "out": lambda a, b: torch.add(x(a, 2), x(a, 2), out=x(b, 2)),
    "compare": lambda a, b: x(a, 2) < x(b, 2),
    "compare scalar": lambda a, b: x(a, 2) < x(b),
    "logical_and": lambda a, b: x(a, 2).logical_and(x(b, 2)),
    "maximum": lambda a, b: torch.maximum(x(a, 2), x(b, 2)),
    "pow scalar": lambda a, b: x(a, 2) ** x(b),
    "floor_divide": lambda a, b: x(a, 2) // x(b, 2),
    "where": lambda a, b: torch.where(x(a, 2) > 0, x(a, 2), x(b, 2)),
    "where scalar": lambda a, b: torch.where(x(a, 2) > 0, x(a, 2), x(b)),
    "addcmul": lambda a, b: torch.addcmul(x(a, 2), x(a, 2), x(b, 2)),
    "lerp scalar": lambda a, b: torch.lerp(x(a, 2), x(a, 2), x(b)),
    "mm": lambda a, b: x(a, 2, 2) @ x(b, 2, 2),
    "mm out": lambda a, b: torch.mm(x(a, 2, 2), x(a, 2, 2), out=x(b, 2, 2)),
    "bmm": lambda a, b: x(a, 1, 2, 2) @ x(b, 1, 2, 2),
    "mv": lambda a, b: x(a, 2, 2) @ x(b, 2),
    "dot": lambda a, b: x(a, 2) @ x(b, 2),
    "linear": lambda a, b: F.linear(x(a, 2, 2), x(b, 2, 2), x(b, 2)),
    "addmm_": lambda a, b: x(a, 2, 2).addmm_(x(a, 2, 2), x(b, 2, 2)),
    "cat": lambda a, b: torch.cat([x(a, 2), x(b, 2)]),
    "stack": lambda a, b: torch.stack([x(a, 2), x(b, 2)]),
    "embedding": lambda a, b: F.embedding(i(b, 1), x(a, 4, 2)),
    "gather": lambda a, b: x(a, 2).gather(0, i(b, 1)),
    "scatter_": lambda a, b: x(a, 2).scatter_(0, i(b, 1), 1),
    "index": lambda a, b: x(a, 2)[i(b, 1)],
    "index_put": lambda a, b: assign(x(a, 2), i(b, 1), 1),
    "index_put values": lambda a, b: assign(x(a, 2), i(a, 2), x(b, 2)),
    "index_add": lambda a, b: x(a, 2).index_add(0, i(b, 1), x(a, 1)),
    "slice assignment": lambda a, b: assign(x(a, 2), slice(None), x(b, 2)),
    "masked_fill": lambda a, b: x(a, 2).masked_fill(x(b, 2) > 0, 1),
    "masked_fill scalar": lambda a, b: x(GPU, 2).masked_fill(x(GPU, 2) > 0, x(b)),
    "fill_ scalar": lambda a, b: x(a, 2).fill_(x(b)),
    "layer_norm": lambda a, b: F.layer_norm(x(a, 2, 2), [2], x(b, 2)),
    "cross_entropy": lambda a, b: F.cross_entropy(x(a, 2, 2), i(b, 2)),
    "mse_loss": lambda a, b: F.mse_loss(x(a, 2), x(b, 2)),
    "searchsorted": lambda a, b: torch.searchsorted(x(a, 2), x(b, 2)),
    "equal": lambda a, b: torch.equal(x(a, 2), x(b, 3)),
    "foreach": lambda a, b: torch._foreach_add([x(a, 2), x(b, 2)], 1)[1],
    "foreach pairs": lambda a, b: torch._foreach_add([x(a, 2)], [x(b, 2)]),
    "set_": lambda a, b: x(a, 2).set_(x(b, 2)),
    "generator": lambda a, b: torch.rand(2, device=a, generator=torch.Generator(b)),
    "integer mm": lambda a, b: i(GPU, 2, 2) @ i(GPU, 2, 2),
    "integer bmm": lambda a, b: i(GPU, 1, 2, 2) @ i(GPU, 1, 2, 2),
    "integer dot": lambda a, b: i(GPU, 2) @ i(GPU, 2),
}

for name, call in CALLS.items():
    for a, b in [(GPU, CPU), (CPU, GPU), (GPU, OTHER)][: 1 + torch.cuda.device_count()]:
        try:
            outcome = str(getattr(call(a, b), "device", "no tensor"))
        except RuntimeError as error:
            outcome = f"{type(error).__name__}: {str(error).splitlines()[0]}"
        print(json.dumps({"name": f"{name} {a} {b}", "outcome": outcome}))
