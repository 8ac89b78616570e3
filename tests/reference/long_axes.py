"""Print which of op_db's calls need a larger grid than a card has, when one axis is long.

usage: long_axes.py [PATTERN]     a JSON line an operator.
"""

import contextlib
import itertools
import json
import re
import sys
import warnings

import torch
from mutated_calls import OPERATORS
from samples import BEYOND_THE_REFERENCE
from torch.testing._internal.opinfo import core
from torch.utils._pytree import tree_leaves, tree_map

LENGTHS = 65535, 65536, 40 * 65536
MOST_ITEMS = 1 << 28
ELEMENTWISE = core.UnaryUfuncInfo, core.BinaryUfuncInfo  # their grids have one axis


def tensors_of(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def lengthened(inputs, axis, length, device):
    """The first tensor's axis grows, and the same one of others if it has that size."""
    size = tensors_of(inputs)[0].size(axis)

    def one(value):
        if not isinstance(value, torch.Tensor):
            return value
        shape = [length if (dim, n) == (axis, size) else n for dim, n in enumerate(value.shape)]
        made = torch.empty(shape, dtype=value.dtype, device=device)
        return made.requires_grad_(value.requires_grad)

    return tree_map(one, inputs)


def is_modest(op, inputs, axis, length):
    """Whether the call has sound shapes, and gives neither many tensors nor a huge one."""
    with contextlib.suppress(Exception):
        for each in 100, length:
            first, args, kwargs = given = lengthened(inputs, axis, each, "meta")
            tensors = tensors_of([given, op(first, *args, **kwargs)])
            if len(tensors) > 20 or any(t.numel() > MOST_ITEMS for t in tensors):
                return False
        return True


def failure(op, inputs):
    stage = "forward"
    try:
        results = tensors_of(op(inputs[0], *inputs[1], **inputs[2]))
        stage = "backward"
        if roots := [t for t in results if t.requires_grad]:
            torch.autograd.backward(roots, [torch.empty_like(t) for t in roots])
    except Exception as error:
        return f"{stage}: {str(error).splitlines()[0][:90]}"


def failures(op):
    torch.manual_seed(0)
    samples = op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd)
    every = [(s.input, s.args, s.kwargs) for s in itertools.islice(samples, 200)]
    by_rank = {x[0].dim(): x for x in every if torch.is_tensor(x[0]) and x[0].numel()}
    for rank, inputs in by_rank.items():
        for axis, length in itertools.product(range(rank), LENGTHS):
            if is_modest(op, inputs, axis, length):
                if found := failure(op, lengthened(inputs, axis, length, "cuda")):
                    yield f"{list(inputs[0].shape)} axis {axis} of {length}", found
                torch.cuda.empty_cache()


warnings.simplefilter("ignore")
for name, op in OPERATORS.items():
    is_wanted = re.search("".join(sys.argv[1:]), name) and not BEYOND_THE_REFERENCE.match(name)
    is_wanted = is_wanted and "linear_cross_entropy" not in name  # it makes a call for a few rows
    if is_wanted and not isinstance(op, ELEMENTWISE) and op.supports_dtype(torch.float32, "cuda"):
        print(json.dumps({"name": name, "failures": dict(failures(op))}), flush=True)
