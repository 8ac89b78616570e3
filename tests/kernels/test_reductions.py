"""Reductions against CPU PyTorch."""

import math

import pytest
import torch
from operands import REALS, cases, compare


def some_dims(chance, rank):
    dims = chance.sample(range(rank), chance.randint(0, rank))
    return [dim - rank * chance.randint(0, 1) for dim in dims] or None


def one_dim(chance, rank):
    return chance.randint(-rank, rank - 1) if rank else 0


def exactly(function):
    return lambda x, *rest: function(x.double() if x.is_floating_point() else x, *rest)


TOTALS = {
    "sum": lambda x, dims, keep, _: x.sum(dims, keep),
    "mean": lambda x, dims, keep, _: x.mean(dims, keep),
    "norm": lambda x, dims, keep, order: torch.linalg.vector_norm(x, order, dims, keep),
    "var": lambda x, dims, keep, order: x.var(dims, correction=order == 2, keepdim=keep),
    "std": lambda x, dims, keep, order: x.std(dims, correction=order == 2, keepdim=keep),
}


@pytest.mark.parametrize("name", TOTALS)
def test_totals(name):
    done = 0
    for chance in cases(name, 200):
        x = chance.tensor(chance.shape(), chance.dtype())
        order = chance.choice([2, 2, 2, 1, 0, 3, 0.5, math.inf, -math.inf])
        if name == "norm" and order in (3, 0.5) and x.numel() > 200:
            order = 2
        arguments = x, some_dims(chance, x.dim()), chance.random() < 0.5, order
        scale = 1 + x.numel() ** 0.5 * (name == "sum")
        done += compare(
            TOTALS[name],
            *arguments,
            ulps=16 if x.itemsize == 8 else 2,
            scale=scale,
            oracle=exactly(TOTALS[name]),
        )
    assert done > 100


def test_products():
    for chance in cases("prod"):
        shape = [chance.randint(0, 3) for _ in range(chance.randint(0, 3))]
        x = chance.tensor(shape, chance.dtype())
        along = [one_dim(chance, x.dim()), chance.random() < 0.5] if chance.random() < 0.7 else []
        assert compare(torch.prod, x, *along, ulps=8, oracle=exactly(torch.prod))


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin", "amax", "amin"])
def test_extremes_are_exact_and_the_first_of_equals_wins(name):
    done = 0
    for chance in cases(name, 200):
        x = chance.tensor(chance.shape(), chance.dtype())
        dims = (
            some_dims(chance, x.dim()) or []
            if name in ("amax", "amin")
            else one_dim(chance, x.dim())
        )
        along = [dims, chance.random() < 0.5] if chance.random() < 0.7 else []
        done += compare(getattr(torch, name), x, *along)
    assert done > 150


def test_a_dtype_argument_converts_first():
    for chance in cases("dtype"):
        x = chance.tensor(chance.shape(), chance.dtype(), special=False)
        dtype = chance.choice([torch.float32, torch.float64, torch.int64])
        assert compare(
            lambda x, dtype: x.sum(dtype=dtype), x, dtype, ulps=16, scale=1 + x.numel() ** 0.5
        )


@pytest.mark.parametrize("dims", [[0, 0], [2], [-3]])
def test_bad_dimensions_are_refused(dims):
    assert not compare(torch.sum, torch.ones(2, 3), dims)


@pytest.mark.parametrize("dtype", REALS[:3])
def test_a_long_sum_does_not_drift(dtype):
    x = torch.full([3_000_001], 0.01, dtype=dtype, device="cuda")
    assert x.mean().item() == pytest.approx(x[0].item(), rel=1e-6)


def test_a_float32_norm_overflows_as_on_a_card():
    assert torch.full([2], 1e30, device="cuda").norm().item() == math.inf
