"""What torch.backends and torch.nn.attention ask about the CUDA libraries."""

import sys
import warnings
from typing import Any

import torch

from ghostgpu._bindings import registry
from ghostgpu._bindings.registry import binds

_CUDNN_VERSION = 91002  # the oldest that a supported PyTorch ships with
_CUDNN = 3  # among the attention kernels
_benchmark_limit = 10


def _one_sequence(tensor: Any) -> Any:
    """Give a dense view with a jagged tensor's heads and features. Its lengths decide nothing."""
    if tensor.layout != torch.jagged or tensor.dim() != 4:
        return tensor
    sizes = [size if isinstance(size, int) else 2 for size in tensor.shape]
    return tensor.values().as_strided(sizes, (0, 0, 0, tensor.values().stride(-1)))


def _can_use(kernel: int) -> Any:
    def can_use(params: Any, debug: bool = False) -> bool:
        given = params.query, params.key, params.value
        objection = torch.ops.ghostgpu.attention_objection(
            kernel,
            *(given if kernel == _CUDNN else map(_one_sequence, given)),
            params.attn_mask,
            params.dropout,
            params.is_causal,
            params.enable_gqa,
        )
        if objection and debug:
            warnings.warn(objection, stacklevel=3)
        return not objection

    return can_use


for _kernel, _name in enumerate(("flash", "mem_efficient", "cudnn"), 1):
    binds(f"_can_use_{_name}_attention")(_can_use(_kernel))
binds("_is_flash_attention_available")(lambda: True)
binds("_cuda_get_conv_benchmark_empty_cache")(lambda: False)  # no convolution is tuned here
binds("_cudnn_set_conv_benchmark_empty_cache")(lambda enabled: None)
binds("_cuda_tunableop_is_enabled")(lambda: False)
binds("_cuda_get_cudnn_benchmark_limit")(lambda: _benchmark_limit)


@binds("_cuda_set_cudnn_benchmark_limit")
def _set_benchmark_limit(limit: int) -> None:
    global _benchmark_limit
    _benchmark_limit = limit


_layout_without_cudnn = torch._C._conv_determine_backend_memory_format


def _convolutions_layout(input: torch.Tensor, weight: torch.Tensor, backend: Any) -> Any:
    """Fake tensors ask C++ for this, which believes that there is no cuDNN."""
    if not input.is_cuda:
        return _layout_without_cudnn(input, weight, backend)
    layout = torch.channels_last if weight.dim() == 4 else torch.channels_last_3d
    is_suggested = layout in map(torch._prims_common.suggest_memory_format, (input, weight))
    return layout if is_suggested and input.dtype != torch.float64 else torch.contiguous_format


def patch() -> None:
    registry.patch(
        torch._C, _has_cudnn=True, _conv_determine_backend_memory_format=_convolutions_layout
    )
    cudnn = getattr(sys.modules["torch.backends.cudnn"], "m", torch.backends.cudnn)
    registry.patch(cudnn, _init=lambda: True, **{"__cudnn_version": _CUDNN_VERSION})
    # TorchScript's fuser would compile kernels for the real card.
    torch._C._jit_override_can_fuse_on_gpu(False)
