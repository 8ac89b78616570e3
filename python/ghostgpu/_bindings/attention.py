"""PyTorch's own copy of FlashAttention, which jagged tensors and `varlen_attn` call directly."""

import math
from inspect import unwrap
from typing import Any

import torch
from torch import Tensor

_library: torch.library.Library


def _kernels() -> Any:
    """Those of flash_attn's stand-in, which say that they are one unless they are unwrapped."""
    from ghostgpu._stand_ins import flash_attn_2_cuda

    return flash_attn_2_cuda


def _window(options: dict[str, Any]) -> list[int]:
    sides = (options.get(f"window_size_{side}") for side in ("left", "right"))
    return [-1 if side is None else side for side in sides]


def _scale(query: Tensor, options: dict[str, Any]) -> float:
    return 1 / math.sqrt(query.size(-1)) if options.get("scale") is None else options["scale"]


def _forward(*arguments: Any, **options: Any) -> tuple[Tensor, ...]:
    *given, query_starts, key_starts, queries, keys, dropout, causal, shows = arguments
    if (query_starts is None) != (key_starts is None):
        raise RuntimeError(
            "cumulative_sequence_length_q and cumulative_sequence_length_k must be both set or both not set"
        )
    slopes, scale = options.get("alibi_slopes"), _scale(given[0], options)
    rest = causal, *_window(options), 0.0, shows and dropout > 0, None
    if query_starts is None:
        results = unwrap(_kernels().fwd)(*given, None, slopes, dropout, scale, *rest)
    else:
        places = (
            query_starts,
            key_starts,
            options.get("seqused_k"),
            None,
            options.get("block_table"),
        )
        results = unwrap(_kernels().varlen_fwd)(
            *given, None, *places, slopes, queries, keys, dropout, scale, False, *rest
        )
    out, sums, weights, state = results
    unused = state.new_empty((), dtype=torch.uint64)
    return out, sums, state.view(torch.uint64), unused, weights


def _backward(*arguments: Any, **options: Any) -> tuple[Tensor | None, ...]:
    grad, *given, out, sums, query_starts, key_starts, queries, keys = arguments[:10]
    dropout, causal, state, _ = arguments[10:]
    if grad is None:
        return None, None, None
    if options.get("grad_logsumexp") is not None:
        raise NotImplementedError(
            "ghostgpu has no gradient of FlashAttention's log-sum-exp. Detach that result."
        )
    saved = grad.contiguous(), *given, out.contiguous(), sums, None, None, None
    scaling = dropout, _scale(given[0], options)
    is_fixed = torch.are_deterministic_algorithms_enabled()
    rest = causal, *_window(options), 0.0, is_fixed, None, state.view(torch.int64)
    if query_starts is None:
        return tuple(unwrap(_kernels().bwd)(*saved, None, *scaling, *rest)[:3])
    places = query_starts, key_starts, None, queries, keys
    return tuple(unwrap(_kernels().varlen_bwd)(*saved, *places, *scaling, False, *rest)[:3])


def patch() -> None:
    global _library
    _library = torch.library.Library("aten", "IMPL")
    _library.impl("_flash_attention_forward", _forward, "CUDA", allow_override=True)
    _library.impl("_flash_attention_backward", _backward, "CUDA", allow_override=True)
