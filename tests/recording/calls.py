"""Print what op_db's calls give on a driver that computes, a JSON line each.

usage: calls.py SAMPLES CHANGES [PART/PARTS [PATTERN]]     the counts are for each operator.
Samples run as they are in five dtypes, with their gradients, and then with one thing changed.
A device-side assert or a crash ends a process, so a worker runs them, and another takes over.
"""

import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

DTYPES = "float32", "float16", "bfloat16", "int64", "complex64"
BEGINS = "begins "


def plain_calls(name, op, count):
    for kind in DTYPES:
        dtype, samples = getattr(torch, kind), []
        has_grad = op.supports_autograd and (dtype.is_floating_point or dtype.is_complex)
        torch.manual_seed(0)
        with contextlib.suppress(Exception):  # it has none of this dtype
            samples += itertools.islice(op.sample_inputs("cpu", dtype, requires_grad=has_grad), 60)
        wanted = count if op.supports_dtype(dtype, "cuda") else 1
        for index in range(0, len(samples), -(-len(samples) // wanted) or 1):
            given = samples[index].input, samples[index].args, samples[index].kwargs
            yield f"{name} {index} - {kind}s", lambda given=given: tree_map(upload, given), None


def summary(tensor):
    """Its size, a share of that which depends on the order, and how many items are NaN and infinite."""
    items = tensor.detach().cpu().to_dense().resolve_conj()
    items = torch.view_as_real(items.cdouble()) if items.is_complex() else items.double()
    finite = items.flatten().nan_to_num(0, 0, 0)
    weights = torch.arange(1.0, len(finite) + 1, dtype=torch.double).sqrt().mul(7).sin()
    sums = [float(f"{x:.7g}") for x in (finite.abs().sum(), finite @ weights)]
    share = sums[1] / sums[0] if sums[0] else 0.0
    return [sums[0], round(share, 7), float(items.isnan().sum()), float(items.isinf().sum())]


def describe(tensor):
    is_plain = tensor.layout != torch.strided or tensor.is_contiguous()
    steps = (
        "" if is_plain else [s for s, n in zip(tensor.stride(), tensor.shape, strict=True) if n > 1]
    )
    return f"{str(tensor.dtype)[6:]}{'' if tensor.is_cuda else ' cpu'}{list(tensor.shape)}{steps}"


def tensors_of(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def results_of(op, make, change):
    first, args, kwargs = inputs = make()
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(change == "deterministic")
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with mutated_calls.captured() if change == "captured" else contextlib.nullcontext():
            torch.cuda.set_sync_debug_mode(int(not change))
            results = tensors_of(op(first, *args, **kwargs))
            torch.cuda.set_sync_debug_mode(0)
    if change == "captured":
        return {}
    leaves = [t for t in tensors_of(inputs) if t.requires_grad]
    if leaves and (roots := [t.to_dense() for t in results if t.requires_grad]):
        slopes = [torch.arange(t.numel()).cos().view(t.shape).to(t) for t in roots]
        results += tensors_of(torch.autograd.grad(roots, leaves, slopes, allow_unused=True))
    torch.cuda.synchronize()
    return {
        "results": " ".join(map(describe, results)),
        "values": [] if "empty" in op.name else list(map(summary, results)),
        "tolerance": 2e-2 if any(t.element_size() == 2 for t in results) else 1e-3,
        "waits": any("called a synchronizing" in str(each.message) for each in warned),
    }


def line_of(op, make, change):
    try:
        return {"outcome": "ok", **results_of(op, make, change)}
    except Exception as error:
        line = {"outcome": type(error).__name__, "why": " ".join(str(error).split())[:150]}
    finally:
        torch.use_deterministic_algorithms(False)
        torch.cuda.set_sync_debug_mode(0)
    try:
        torch.cuda.synchronize()
    except RuntimeError as error:
        line = {"outcome": "fatal", "why": str(error)[:60]}
    return line


def work(after, samples, changes, share="0/1", pattern=""):
    part, parts = map(int, share.split("/"))
    named = list(mutated_calls.OPERATORS.items())[part::parts]
    kinds = [[c for c in kind if c != "cuda:1"] for kind in mutated_calls.KINDS]
    kinds += [["nan", "inf"], ["ties", "zeros"]]
    warnings.simplefilter("ignore")
    torch._C._set_cudnn_allow_tf32(False)  # which kernels use it is cuDNN's choice
    mutated_calls.side_stream()
    first = after.partition(" ")[0]
    for name, op in itertools.dropwhile(lambda pair: first not in ("", pair[0]), named):
        if not re.search(pattern, name):
            continue
        changed = mutated_calls.changed_calls(name, op, int(changes), kinds)
        for label, *call in itertools.chain(plain_calls(name, op, int(samples)), changed):
            if after:
                after = "" if label == after else after
                continue
            print(f"\n{BEGINS}{label}", flush=True)
            line = {"name": label, **line_of(op, *call)}
            print("\n" + json.dumps(line), flush=True)
            if line["outcome"] == "fatal" and "ghostgpu" in sys.modules:
                sys.modules["ghostgpu"]._core.clear_sticky()
            elif line["outcome"] == "fatal":
                os._exit(1)


def supervise():
    last = ""
    while True:
        before, is_open = last, False
        command = [sys.executable, __file__, "--after", last, *sys.argv[1:]]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, errors="replace"
        ) as worker:
            for text in worker.stdout:
                if text.startswith(BEGINS):
                    last, is_open = text.removeprefix(BEGINS).strip(), True
                elif text.startswith('{"name"'):
                    is_open = False
                    print(text, end="", flush=True)
        if is_open:
            print(json.dumps({"name": last, "outcome": "crash"}), flush=True)
        if not worker.returncode or last == before:
            return worker.returncode


if sys.argv[1] != "--after":
    sys.exit(supervise())
sys.path.insert(0, str(Path(__file__).parents[1] / "reference"))
import mutated_calls  # noqa: E402
import torch  # noqa: E402
from samples import upload  # noqa: E402
from torch.utils._pytree import tree_leaves, tree_map  # noqa: E402

work(*sys.argv[2:])
