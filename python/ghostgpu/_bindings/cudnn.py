"""cuDNN's convolutions as they are called by name, which frozen TorchScript models do.

They follow the global switch for TF32, which is what their callers pass on.
"""

from typing import Any

import torch
from torch import Tensor

_library: torch.library.Library


def _plain(input: Tensor, weight: Tensor, padding: Any, stride: Any, *rest: Any) -> Tensor:
    dilation, groups = rest[:2]
    return torch.convolution(input, weight, None, stride, padding, dilation, False, [0], groups)


def _transposed(input: Tensor, weight: Tensor, padding: Any, extra: Any, *rest: Any) -> Tensor:
    stride, dilation, groups = rest[:3]
    return torch.convolution(input, weight, None, stride, padding, dilation, True, extra, groups)


def _biased(input: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    stride, padding, dilation, groups = rest
    return torch.convolution(input, weight, bias, stride, padding, dilation, False, [0], groups)


def _with_sum(input: Tensor, weight: Tensor, other: Tensor, alpha: Any, *rest: Any) -> Tensor:
    return _biased(input, weight, *rest).add_(other, alpha=1 if alpha is None else alpha).relu_()


def patch() -> None:
    global _library
    _library = torch.library.Library("aten", "IMPL")
    for suffix, kernel in {
        "": _plain,
        "_transpose": _transposed,
        "_relu": lambda *arguments: _biased(*arguments).relu_(),
        "_add_relu": _with_sum,
    }.items():
        _library.impl(f"cudnn_convolution{suffix}", kernel, "CUDA", allow_override=True)
