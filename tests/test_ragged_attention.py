"""The attention kernels that take sequences end to end. These tests need only a CUDA device."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

QUERIES, KEYS = [3, 40, 1], [5, 40, 9]


def starts(lengths):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device="cuda")


def given(dtype, *leading):
    torch.manual_seed(0)
    return [torch.randn(*sizes, 2, 16).to("cuda", dtype).requires_grad_() for sizes in leading]


def plain(query, key, value, diagonal=None, window=None, bias=0):
    """Of one sequence, in float64. Its tensors are [position, head, feature]."""
    query, key, value = (x.double().transpose(0, 1) for x in (query, key, value))
    scores = query @ key.mT / 4 + bias
    if diagonal:
        shift = (key.size(1) - query.size(1)) * (diagonal == "end")
        ahead = torch.arange(key.size(1)) - torch.arange(query.size(1))[:, None] - shift
        hidden = (ahead > 0) | (ahead <= -(window or 999))
        scores = scores.masked_fill(hidden.cuda(), -torch.inf)
    return (scores.softmax(-1) @ value).transpose(0, 1)


def joined(query, key, value, *mask):
    parts = zip(query.split(QUERIES), key.split(KEYS), value.split(KEYS), strict=True)
    return torch.cat([plain(*part, *mask) for part in parts])


def assert_agree(got, wanted, leaves):
    slope = torch.randn_like(got)
    pairs = [(x, *torch.autograd.grad(x, leaves, slope.to(x.dtype))) for x in (got, wanted)]
    tolerance = 1e-2 if got.dtype == torch.half else 1e-4
    torch.testing.assert_close(*pairs, atol=tolerance, rtol=tolerance, check_dtype=False)


MASKS = [(None, None), ("start", None), ("end", None), ("end", 3)]


@pytest.mark.parametrize(("diagonal", "window"), [mask for mask in MASKS if mask[0] != "start"])
@pytest.mark.parametrize("is_joined", [False, True])
def test_flash(is_joined, diagonal, window):
    lengths = [[sum(QUERIES)], *[[sum(KEYS)]] * 2] if is_joined else [[1, 7], [1, 40], [1, 40]]
    leaves = given(torch.half, *lengths)
    places = [starts(QUERIES), starts(KEYS), 40, 40] if is_joined else [None, None, 7, 40]
    got = torch.ops.aten._flash_attention_forward(
        *leaves, *places, 0.0, bool(diagonal), False, window_size_left=window and window - 1
    )[0]
    if is_joined:
        assert_agree(got, joined(*leaves, diagonal, window), leaves)
    else:
        assert_agree(got[0], plain(*(x[0] for x in leaves), diagonal, window), leaves)


@pytest.mark.parametrize(("diagonal", "window"), MASKS)
@pytest.mark.parametrize("dtype", [torch.half, torch.float])
def test_memory_efficient(dtype, diagonal, window):
    if window and torch.__version__ < "2.16":
        pytest.skip("an older PyTorch does not hand the window to the backward kernel")
    kind, attend = (
        [None, "start", "end"].index(diagonal),
        torch.ops.aten._efficient_attention_forward,
    )
    leaves = given(dtype, [1, sum(QUERIES)], *[[1, sum(KEYS)]] * 2)
    places = starts(QUERIES), starts(KEYS), 40, 40
    got = attend(*leaves, None, *places, 0.0, kind, True, window_size=window)[0]
    assert_agree(got[0], joined(*(x[0] for x in leaves), diagonal, window), leaves)

    leaves = given(dtype, [2, 7], [2, 32], [2, 32])
    bias = torch.randn(2, 2, 7, 32, device="cuda", dtype=dtype, requires_grad=True)
    got = attend(*leaves, bias, *[None] * 4, 0.0, kind, True, window_size=window)[0]
    wanted = [plain(*(x[b] for x in leaves), diagonal, window, bias[b]) for b in (0, 1)]
    assert_agree(got, torch.stack(wanted), [*leaves, bias])


@pytest.mark.parametrize("kernel", [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION])
def test_jagged_tensors(kernel, capfd):
    leaves = given(torch.half, [sum(QUERIES)], *[[sum(KEYS)]] * 2)
    offsets = [starts(QUERIES).long(), *[starts(KEYS).long()] * 2]
    jagged = map(torch.nested.nested_tensor_from_jagged, leaves, offsets)
    with sdpa_kernel(kernel):
        got = F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in jagged))
    assert_agree(got.transpose(1, 2).values(), joined(*leaves), leaves)
    assert "stand-in" not in capfd.readouterr().err
