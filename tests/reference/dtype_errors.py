"""Print how calls that mix dtypes end, one JSON line a call. The CPU takes some that CUDA refuses."""

import itertools
import json
import warnings

import torch
import torch.nn.functional as F

REALS = torch.float16, torch.bfloat16, torch.float32, torch.float64


def x(dtype, *sizes):
    return torch.zeros(sizes, dtype=dtype, device="cuda")


def batch_norm(training, input, weight, running):
    return torch.native_batch_norm(input, weight, weight, running, running, training, 0.1, 1e-5)


MIXED = {
    "layer_norm": lambda a, b: F.layer_norm(x(a, 2, 4), [4], x(b, 4), x(b, 4)),
    "layer_norm bias": lambda a, b: F.layer_norm(x(a, 2, 4), [4], x(a, 4), x(b, 4)),
    "rms_norm": lambda a, b: F.rms_norm(x(a, 2, 4), [4], x(b, 4)),
    "group_norm": lambda a, b: F.group_norm(x(a, 2, 4, 3), 2, x(b, 4), x(b, 4)),
    "batch_norm": lambda a, b: F.batch_norm(x(a, 2, 4, 3), *[x(b, 4) for _ in range(4)], True),
    "batch_norm rows": lambda a, b: F.batch_norm(x(a, 2, 4), *[x(b, 4) for _ in range(4)], True),
    "instance_norm": lambda a, b: F.instance_norm(x(a, 2, 4, 3), None, None, x(b, 4), x(b, 4)),
    "native_batch_norm": lambda a, b: batch_norm(True, x(a, 2, 4, 3), x(b, 4), x(b, 4)),
    "native_batch_norm eval": lambda a, b: batch_norm(False, x(a, 2, 4, 3), x(b, 4), x(b, 4))[0],
    "mm": lambda a, b: x(a, 2, 2) @ x(b, 2, 2),
    "linear": lambda a, b: F.linear(x(a, 2, 2), x(b, 2, 2), x(b, 2)),
    "bmm": lambda a, b: x(a, 1, 2, 2) @ x(b, 1, 2, 2),
    "conv": lambda a, b: F.conv2d(x(a, 1, 2, 3, 3), x(b, 2, 2, 1, 1), x(b, 2)),
}
TARGETS = {
    "cross_entropy": lambda a: F.cross_entropy(x(torch.float32, 2, 3), x(a, 2)),
    "unreduced": lambda a: F.cross_entropy(x(torch.float32, 2, 3), x(a, 2), reduction="none"),
    "one sample": lambda a: F.cross_entropy(x(torch.float32, 3), x(a)),
    "softmax": lambda a: x(a, 2).softmax(0),
    "log_softmax": lambda a: x(a, 2).log_softmax(0),
    "histc": lambda a: x(a, 2).histc(4, 0, 4),
    "tril_indices": lambda a: torch.tril_indices(3, 3, dtype=a, device="cuda"),
    "no triu_indices": lambda a: torch.triu_indices(3, 3, 5, dtype=a, device="cuda"),
}


def show(name, call, *dtypes):
    try:
        results = call(*dtypes)
        results = results if isinstance(results, tuple) else [results]
        outcome = " ".join(f"{t.dtype}{list(t.shape)}" for t in results)
    except RuntimeError as error:
        outcome = f"{type(error).__name__}: {str(error).splitlines()[0]}"
    print(json.dumps({"name": f"{name} {dtypes}", "outcome": outcome}))


warnings.simplefilter("ignore")
for (name, call), a, b in itertools.product(MIXED.items(), REALS, REALS):
    show(name, call, a, b)
for (name, call), a in itertools.product(
    TARGETS.items(), (*REALS, torch.int32, torch.uint8, torch.bool)
):
    show(name, call, a)
