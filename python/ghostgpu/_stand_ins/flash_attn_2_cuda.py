"""The functions of flash_attn's compiled module. bridge/adapters/flash_attn.cpp computes them.

The real ones have no names for their parameters, so only the order of these counts.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec

import torch
from torch import Tensor

from ghostgpu._stand_ins import checks

_ROWS = 128  # of the kernels' tiles, to which some buffers are rounded
_OWN_CHOICE, _NO_SPLITS = 0, 1
_Given = ParamSpec("_Given")
_kernels: Any = torch.ops.ghostgpu


def _entry(function: Callable[_Given, list[Tensor]]) -> Callable[_Given, list[Tensor]]:
    """PyTorch has the same kernels built in. Those are no stand-in, and skip this wrapper."""

    @functools.wraps(function)
    def announced(*arguments: _Given.args, **named: _Given.kwargs) -> list[Tensor]:
        checks.announce()
        with torch.no_grad():
            return function(*arguments, **named)

    return announced


class _Scoring(NamedTuple):
    scale: float
    left: int
    right: int
    softcap: float
    slopes: Tensor | None


def _scoring(
    extents: list[int],
    scale: float,
    causal: bool,
    left: int,
    right: int,
    softcap: float,
    slopes: Tensor | None,
) -> _Scoring:
    _, queries, keys = extents
    if causal and (queries > 1 or slopes is not None):
        right = 0
    return _Scoring(
        scale, left if left < keys else -1, right if right < keys else -1, softcap, slopes
    )


def _rounded(count: int) -> int:
    return (count + _ROWS - 1) // _ROWS * _ROWS


def _result(name: str, given: Tensor | None, model: Tensor) -> Tensor:
    if given is None:
        return torch.empty_like(model)
    checks.like(name, given, model)
    return given


def results_for(
    q: Tensor, out: Tensor | None, extents: list[int], shows_weights: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The output, each row's log-sum-exp, the weights if they are shown, and the generator's state."""
    (batch, queries, keys), heads = extents, q.size(-2)
    return (
        _result("out", out, q),
        q.new_empty((*q.shape[:-3], heads, q.size(-3)), dtype=torch.float32),
        q.new_empty((batch, heads, _rounded(queries), _rounded(keys)) if shows_weights else (0,)),
        q.new_empty(2, dtype=torch.int64),
    )


def dots_for(q: Tensor, batch: int) -> Tensor:
    """For the product of each row of the output with its gradient."""
    if q.dim() == 3:
        return q.new_empty((q.size(1), q.size(0) + _ROWS * batch), dtype=torch.float32)
    return q.new_empty((batch, q.size(2), _rounded(q.size(1))), dtype=torch.float32)


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor | None,
    extents: list[int],
    dropout: float,
    splits: int,
    shows_weights: bool,
    scoring: _Scoring,
    **sequences: object,
) -> list[Tensor]:
    checks.options(q, dropout, scoring.softcap, shows_weights)
    out, sums, weights, state = results_for(q, out, extents, shows_weights)
    results = out, sums, state, weights if shows_weights else None
    _kernels.flash_attn_forward(q, k, v, extents, dropout, splits, *results, *scoring, **sequences)
    return [out, sums, weights, state]


@_entry
def fwd(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor | None,
    slopes: Tensor | None,
    dropout: float,
    scale: float,
    causal: bool,
    left: int,
    right: int,
    softcap: float,
    shows_weights: bool,
    generator: object,
    /,
) -> list[Tensor]:
    checks.rank(q, 4)
    checks.attention(q, k, v, len(q), slopes, len(q), k.size(1))
    extents = [len(q), q.size(1), k.size(1)]
    scoring = _scoring(extents, scale, causal, left, right, softcap, slopes)
    return _attend(q, k, v, out, extents, dropout, _OWN_CHOICE, shows_weights, scoring)


def _batch_of(q: Tensor, query_starts: Tensor, key_starts: Tensor) -> int:
    checks.rank(q, 3)
    checks.integers("cu_seqlens_q", query_starts, query_starts.numel())
    checks.integers("cu_seqlens_k", key_starts, query_starts.numel())
    return query_starts.numel() - 1


@_entry
def varlen_fwd(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor | None,
    query_starts: Tensor,
    key_starts: Tensor,
    used: Tensor | None,
    skipped: Tensor | None,
    pages: Tensor | None,
    slopes: Tensor | None,
    most_queries: int,
    most_keys: int,
    dropout: float,
    scale: float,
    zeroes: bool,
    causal: bool,
    left: int,
    right: int,
    softcap: float,
    shows_weights: bool,
    generator: object,
    splits: int = _OWN_CHOICE,
    /,
) -> list[Tensor]:
    batch = _batch_of(q, query_starts, key_starts)
    checks.attention(q, k, v, batch, slopes, *k.shape[: 1 if pages is None else 2])
    checks.paging(k, pages, skipped, batch)
    checks.integers("seqused_k", used, batch)
    extents = [batch, int(most_queries), int(most_keys)]
    scoring = _scoring(extents, scale, causal, left, right, softcap, slopes)
    is_plain = max(scoring.left, scoring.right) < 0 and slopes is None
    if not (is_plain and extents[1] == 1 and q.size(1) > k.size(-2)):  # only such decoding is split
        checks.require(
            pages is None or splits <= 1, "num_splits > 1 is not supported for varlen paged KV"
        )
        splits = _NO_SPLITS
    if zeroes:
        out = _result("out", out, q).zero_()
    return _attend(
        q,
        k,
        v,
        out,
        extents,
        dropout,
        splits,
        shows_weights,
        scoring,
        query_starts=query_starts,
        key_starts=key_starts,
        keys_used=used,
        keys_skipped=skipped,
        pages=pages,
    )


def _gradients(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    dq: Tensor | None,
    dk: Tensor | None,
    dv: Tensor | None,
) -> list[Tensor]:
    checks.like("out", out, q)
    checks.like("dout", dout, q)
    return [_result("dq", dq, q), _result("dk", dk, k), _result("dv", dv, v)]


@_entry
def bwd(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    sums: Tensor,
    dq: Tensor | None,
    dk: Tensor | None,
    dv: Tensor | None,
    slopes: Tensor | None,
    dropout: float,
    scale: float,
    causal: bool,
    left: int,
    right: int,
    softcap: float,
    deterministic: bool,
    generator: object,
    state: Tensor | None,
    /,
) -> list[Tensor]:
    checks.rank(q, 4)
    checks.attention(q, k, v, len(q), slopes, len(q), k.size(1))
    checks.options(q, dropout, softcap)
    extents = [len(q), q.size(1), k.size(1)]
    grads = _gradients(dout, q, k, v, out, dq, dk, dv)
    dots = dots_for(q, len(q))
    scoring = _scoring(extents, scale, causal, left, right, softcap, slopes)
    _kernels.flash_attn_backward(
        q, k, v, extents, dropout, deterministic, dots, *grads, dout, out, sums, state, *scoring
    )
    return [*grads, dots]


@_entry
def varlen_bwd(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    sums: Tensor,
    dq: Tensor | None,
    dk: Tensor | None,
    dv: Tensor | None,
    query_starts: Tensor,
    key_starts: Tensor,
    slopes: Tensor | None,
    most_queries: int,
    most_keys: int,
    dropout: float,
    scale: float,
    zeroes: bool,
    causal: bool,
    left: int,
    right: int,
    softcap: float,
    deterministic: bool,
    generator: object,
    state: Tensor | None,
    /,
) -> list[Tensor]:
    batch = _batch_of(q, query_starts, key_starts)
    checks.attention(q, k, v, batch, slopes, len(k))
    checks.options(q, dropout, softcap)
    extents = [batch, int(most_queries), int(most_keys)]
    grads = _gradients(dout, q, k, v, out, dq, dk, dv)
    dots = dots_for(q, batch)
    for grad in grads if zeroes else ():
        grad.zero_()
    scoring = _scoring(extents, scale, causal, left, right, softcap, slopes)
    _kernels.flash_attn_backward(
        q,
        k,
        v,
        extents,
        dropout,
        deterministic,
        dots,
        *grads,
        dout,
        out,
        sums,
        state,
        *scoring,
        query_starts,
        key_starts,
    )
    return [*grads, dots]


@_entry
def fwd_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    used: Tensor | None,
    cos: Tensor | None,
    sin: Tensor | None,
    slots: Tensor | None,
    skipped: Tensor | None,
    pages: Tensor | None,
    slopes: Tensor | None,
    out: Tensor | None,
    scale: float,
    causal: bool,
    left: int,
    right: int,
    softcap: float,
    interleaved: bool,
    splits: int,
    /,
) -> list[Tensor]:
    checks.rank(q, 4)
    batch, queries, heads, features = q.shape
    checks.attention(q, k_cache, v_cache, batch, slopes, *k_cache.shape[:2])
    checks.paging(k_cache, pages, skipped, batch)
    checks.integers("seqlens_k", used, batch)
    checks.integers("cache_batch_idx", slots, batch)
    checks.require(pages is None or slots is None, "Paged KVcache does not support cache_batch_idx")
    checks.require(splits <= checks.MOST_SPLITS, "num_splits > 128 not supported")
    longest = k_cache.size(1) * (1 if pages is None else pages.size(1))
    if cos is not None:
        checks.require(
            k is not None,
            "If rotary cos/sin are provided, new key / value to be appended "
            "to KV cache must also be provided",
        )
        checks.rotation(q, cos, sin, longest)
    placing = {"keys_used": used, "pages": pages, "slots": slots}
    rotation = {"cos": cos, "sin": sin, "interleaved": interleaved}
    # The kernels would work on padded copies. These are made only for the memory that they take.
    widened = [each for each in (q, k_cache, v_cache, k, v) if each is not None and features % 8]
    copies = [each.new_empty((*each.shape[:-1], features + -features % 8)) for each in widened]
    if k is not None:
        if v is None:
            raise RuntimeError("If key is supplied, value must also be passed in")
        checks.require(used is not None, "If key is supplied, seqlens_k must also be passed in")
        checks.require(
            queries <= longest,
            "If key is supplied, it must have seqlen <= the seqlen of the KV cache",
        )
        checks.attention(q, k, v, batch, None, batch, k.size(1))
        checks.shaped("k", k, *k.shape[:2], *k_cache.shape[2:])
        _kernels.flash_attn_append(k, v, k_cache, v_cache, **placing, **rotation)
    extents = [batch, queries, longest]
    out = _result("out", out, q)
    sums = q.new_empty((batch, heads, queries), dtype=torch.float32)
    _kernels.flash_attn_forward(
        q,
        k_cache,
        v_cache,
        extents,
        0.0,
        max(splits, _OWN_CHOICE),
        out,
        sums,
        None,
        None,
        *_scoring(extents, scale, causal, left, right, softcap, slopes),
        keys_added=0 if k is None else k.size(1),
        keys_skipped=skipped,
        **placing,
        **rotation,
    )
    del copies
    return [out, sums]
