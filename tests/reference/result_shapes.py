"""Print the layouts and storage sizes of what op_db's operators return, forward and backward.

They are captured, because a dry run's capture finds them as it does for tensors that are too large.
usage: result_shapes.py [DTYPE] [SAMPLES]
"""

import contextlib
import itertools
import json
import sys
import warnings
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

sys.path.insert(0, str(Path(__file__).parents[1]))
from operator_sweep import captured, full_name, gradients


def layouts(op, sample):
    def call():
        result = op(sample.input, *sample.args, **sample.kwargs)
        return [result, gradients([sample.input, sample.args, sample.kwargs], result)]

    with contextlib.suppress(RuntimeError):
        return [
            [
                str(t.dtype),
                t.shape,
                [s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1],
                t.untyped_storage().nbytes(),
            ]
            for t in tree_leaves(captured(call))
            if isinstance(t, torch.Tensor) and t.layout == torch.strided and t.numel()
        ]


warnings.simplefilter("ignore")
dtype = getattr(torch, sys.argv[1] if len(sys.argv) > 1 else "float32")
for op in op_db:
    if op.supports_dtype(dtype, "cuda"):
        torch.manual_seed(0)
        grad = op.supports_autograd and dtype in op.supported_backward_dtypes("cuda")
        samples = itertools.islice(
            op.sample_inputs("cuda", dtype, requires_grad=grad),
            int(sys.argv[2]) if len(sys.argv) > 2 else 3,
        )
        print(
            json.dumps(
                {"name": full_name(op), "layouts": [layouts(op, sample) for sample in samples]}
            )
        )
