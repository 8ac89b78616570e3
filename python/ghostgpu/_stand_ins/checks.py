"""What flash_attn's kernels demand of their arguments, with their messages."""

import functools

import torch
from torch import Tensor

from ghostgpu._text import say

LARGEST_HEAD, PAGE_MULTIPLE, MOST_SPLITS = 256, 256, 128


@functools.cache
def announce() -> None:
    say(
        "FlashAttention ships only machine code, so this is a stand-in with its rules and its use "
        "of memory. A real machine needs the flash-attn package."
    )


def require(condition: object, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def shaped(name: str, tensor: Tensor, *shape: int) -> None:
    require(tensor.is_cuda, f"{name} must be on CUDA")
    require(tensor.shape == shape, f"{name} must have shape {shape}, not {tuple(tensor.shape)}")


def like(name: str, tensor: Tensor, model: Tensor) -> None:
    require(tensor.dtype == model.dtype, f"query and {name} must have the same dtype")
    require(tensor.stride(-1) == 1, f"{name} must have contiguous last dimension")
    shaped(name, tensor, *model.shape)


def integers(name: str, tensor: Tensor | None, *shape: int) -> None:
    if tensor is not None:
        require(tensor.dtype == torch.int32, f"{name} must have dtype int32")
        shaped(name, tensor, *shape)
        require(
            tensor[0].is_contiguous() if len(shape) > 1 else tensor.is_contiguous(),
            f"{name} must be contiguous",
        )


def attention(
    q: Tensor, k: Tensor, v: Tensor, batch: int, slopes: Tensor | None, *leading: int
) -> None:
    """`leading` are the sizes that the keys must have before their heads."""
    require(q.is_cuda, "q must be on CUDA")
    require(
        torch.cuda.get_device_capability(q.device)[0] >= 8,
        "FlashAttention only supports Ampere GPUs or newer.",
    )
    require(
        q.dtype in (torch.float16, torch.bfloat16),
        "FlashAttention only support fp16 and bf16 data type",
    )
    require(k.dtype == q.dtype, "query and key must have the same dtype")
    require(v.dtype == q.dtype, "query and value must have the same dtype")
    require(
        all(each.stride(-1) == 1 for each in (q, k, v)),
        "Input tensor must have contiguous last dimension",
    )
    heads, features = q.shape[-2:]
    require(batch > 0, "batch size must be positive")
    require(
        features <= LARGEST_HEAD, "FlashAttention forward only supports head dimension at most 256"
    )
    shaped("k", k, *leading, k.size(-2), features)
    shaped("v", v, *k.shape)
    require(
        k.size(-2) and heads % k.size(-2) == 0,
        "Number of heads in key/value must divide number of heads in query",
    )
    if slopes is not None:
        require(slopes.dtype == torch.float32, "ALiBi slopes must have dtype fp32")
        shaped("alibi_slopes", slopes, *(batch, heads)[-slopes.dim() :])


def rank(q: Tensor, wanted: int) -> None:
    require(q.dim() == wanted, f"q must have {wanted} dimensions, not {q.dim()}")


def options(q: Tensor, dropout: float, softcap: float, shows_weights: bool = False) -> None:
    require(
        q.size(-1) % 8 == 0,
        "query, key, value, and out_ must have a head_size that is a multiple of 8",
    )
    require(softcap <= 0 or dropout == 0, "Softcapping does not support dropout for now")
    require(dropout < 1, "Expected p_dropout < 1.f to be true, but got false.")
    require(
        dropout > 0 or not shows_weights, "return_softmax is only supported when p_dropout > 0.0"
    )


def paging(k: Tensor, pages: Tensor | None, skipped: Tensor | None, batch: int) -> None:
    integers("leftpad_k", skipped, batch)
    if pages is not None:
        integers("block_table", pages, batch, pages.size(-1))
        require(
            k.size(1) % PAGE_MULTIPLE == 0, "Paged KV cache block size must be divisible by 256"
        )
        require(
            skipped is None, "We don't support Paged KV and leftpad_k running at the same time yet"
        )


def rotation(q: Tensor, cos: Tensor, sin: Tensor | None, longest: int) -> None:
    turned = 2 * cos.size(1)
    require(turned <= q.size(-1), "rotary_dim must be <= headdim")
    require(turned % 16 == 0, "Only rotary dimensions divisible by 16 are currently supported")
    require(cos.size(0) >= longest, "cos/sin seqlen must be at least the seqlen of KV cache")
    for name, table in ("rotary_cos", cos), ("rotary_sin", sin):
        if table is None:
            raise RuntimeError("If rotary cos is provided, rotary sin must also be provided")
        shaped(name, table, *cos.shape[:2])
        require(table.is_contiguous(), f"{name} must be contiguous")
        require(table.dtype == q.dtype, "rotary_cos must have the same dtype as query")
