"""Print how op_db's samples and error inputs end on the device, each with one thing changed.

usage: mutated_calls.py CALLS PATTERN [AFTER]     CALLS is for each operator; AFTER names a call.
A line has the call's name, and after the call its outcome, so that a crash shows where it was.
"""

import contextlib
import functools
import itertools
import math
import os
import random
import re
import sys
import warnings

import torch
from samples import BEYOND_THE_REFERENCE, upload
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

OPERATORS = {f"{op.name}.{op.variant_test_name}".rstrip("."): op for op in op_db}
DTYPES = "bool uint8 int32 int64 float16 bfloat16 float32 float64 complex64".split()  # noqa: SIM905
# Each is made on the host, and then goes to the device that is named beside it.
CHANGES = {
    **{name: lambda t, name=name: t.to(getattr(torch, name)) for name in DTYPES},
    "cpu": lambda t: t,
    "cuda:1": lambda t: t,
    "transposed": lambda t: t.transpose(0, -1).contiguous().transpose(0, -1),
    "gaps": lambda t: torch.stack([t, t], -1)[..., 0],
    "higher": lambda t: t.unsqueeze(0),
    "lower": lambda t: t[0] if t.dim() and len(t) else t,
    "shorter": lambda t: t[..., 1:].contiguous() if t.dim() else t,
    "empty": lambda t: t[:0].contiguous() if t.dim() else t,
    "nan": lambda t: with_item(t, math.nan),
    "inf": lambda t: with_item(t, -math.inf),
    "ties": lambda t: (t / 4).round() if t.is_floating_point() else t,
    "zeros": torch.zeros_like,
}
KINDS = [DTYPES, DTYPES, ["cpu", "cuda:1"], ["transposed", "gaps"], ["higher", "lower"]]
KINDS += [["shorter", "empty"], ["deterministic", "captured"]]


def with_item(tensor, item):
    if not (tensor.is_floating_point() and tensor.numel()):
        return tensor
    changed = tensor.contiguous().clone()
    changed.view(-1)[tensor.numel() // 3] = item
    return changed


def samples_of(op):
    found = []
    for dtype in torch.float32, torch.float16, torch.int64:
        if dtype in op.supported_dtypes("cuda") and (dtype == torch.float32 or len(found) < 20):
            torch.manual_seed(0)
            with contextlib.suppress(Exception):  # it has none of this dtype on the host
                found += itertools.islice(op.sample_inputs("cpu", dtype), 20)
    if op.error_inputs_func:
        with contextlib.suppress(Exception):
            found += (each.sample_input for each in itertools.islice(op.error_inputs("cpu"), 10))
    return found


def arguments(sample, change, chance):
    """Return which tensor was changed, and a function that gives the call's arguments."""
    leaves, shape = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    at = chance.choice(places) if places and change in CHANGES else None

    def make():
        moved = tree_map(upload, leaves)
        if at is not None:
            changed = CHANGES[change](leaves[at].detach())
            device = change if change == "cuda:1" else "cuda"
            moved[at] = changed.clone() if change == "cpu" else upload(changed, device)
        return tree_unflatten(moved, shape)

    return "-" if at is None else places.index(at), make


@functools.cache
def side_stream():
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.ones(2, 2, device="cuda") @ torch.ones(2, 2, device="cuda")  # cuBLAS starts
    return side


@contextlib.contextmanager
def captured():
    """As torch.cuda.graph, without emptying caches. A failed capture fails again at its end."""
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(side_stream()):
        graph.capture_begin()
        try:
            yield
        finally:
            with contextlib.suppress(RuntimeError):
                graph.capture_end()


def outcome(op, make, change):
    try:
        first, args, kwargs = make()
        torch.use_deterministic_algorithms(change == "deterministic")
        with captured() if change == "captured" else contextlib.nullcontext():
            op(first, *args, **kwargs)
    except Exception as error:
        if "device-side assert" not in str(error):
            return f"{type(error).__name__}\t{' '.join(str(error).split())[:150]}"
        sys.modules["ghostgpu"]._core.clear_sticky()  # on a card the call itself returns
    finally:
        torch.use_deterministic_algorithms(False)
    return "ok\t"


def changed_calls(name, op, count, kinds=KINDS):
    samples = samples_of(op)
    chance, seen = random.Random(name + os.environ.get("MUTATION_SEED", "")), set()
    for _ in range(3 * count if samples else 0):
        index, change = chance.randrange(len(samples)), chance.choice(chance.choice(kinds))
        at, make = arguments(samples[index], change, chance)
        if len(seen) < count and (index, at, change) not in seen:
            seen.add((index, at, change))
            yield f"{name} {index} {at} {change}", make, change


def main(count, pattern, after=""):
    warnings.simplefilter("ignore")
    side_stream()
    first = after.split(" ")[0]
    for name, op in itertools.dropwhile(lambda pair: first not in ("", pair[0]), OPERATORS.items()):
        if BEYOND_THE_REFERENCE.match(name) or not re.search(pattern, name):
            continue
        for label, *call in changed_calls(name, op, int(count)):
            if not after:
                print(f"call\t{label}\t", end="", flush=True)
                print(outcome(op, *call), flush=True)
            after = "" if label == after else after


if __name__ == "__main__":
    main(*sys.argv[1:])
