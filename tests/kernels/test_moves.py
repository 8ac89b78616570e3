"""Fills, copies and indexing against CPU PyTorch."""

import math

import pytest
import torch
from operands import DTYPES, REALS, assert_near, cases, compare


def test_fill_and_zero():
    done = 0
    for chance in cases("fill", 200):
        x = chance.tensor(chance.shape(), chance.dtype())
        done += compare(torch.Tensor.fill_, x, chance.scalar())
        assert compare(torch.Tensor.zero_, x)
    assert done > 120


@pytest.mark.parametrize("target", DTYPES)
def test_copies_convert_and_broadcast(target):
    for chance in cases(str(target), 80):
        shape, dtype = chance.shape(), chance.choice(DTYPES)
        # A real that no integer holds converts differently on a CPU.
        special = None if target.is_floating_point or dtype not in REALS else False
        source = chance.tensor(chance.broadcastable(shape), dtype, special)
        assert compare(torch.Tensor.copy_, chance.tensor(shape, target, repeats=False), source)
        assert compare(lambda x: x.to(target, copy=True), source)


def test_cat():
    for chance in cases("cat", 200):
        shape, dtype = chance.shape(chance.randint(1, 4)), chance.dtype()
        dim, pieces = chance.randrange(len(shape)), []
        for _ in range(chance.randint(1, 4)):
            pieces.append(chance.tensor(shape, dtype if chance.random() < 0.9 else chance.dtype()))
            shape[dim] = chance.randint(0, 3)
        assert compare(torch.cat, pieces, dim - len(shape) * chance.randint(0, 1))
    assert not compare(torch.cat, [torch.ones(2, 3), torch.ones(2, 4)], 0)


def indices(chance, shape, bound):
    index = chance.tensor(shape, chance.choice([torch.int64, torch.int32]), special=True)
    index.as_strided([index.untyped_storage().nbytes() // index.itemsize], [1], 0).remainder_(bound)
    return index


def test_gather_and_index_select():
    for chance in cases("gather", 200):
        x = chance.tensor(chance.shape(chance.randint(1, 4), empty=False), chance.dtype())
        dim = chance.randrange(x.dim())
        shape = [chance.randint(1, size) for size in x.shape]
        shape[dim] = chance.randint(0, 7)
        assert compare(torch.gather, x, dim, indices(chance, shape, x.size(dim)))
        assert compare(torch.index_select, x, dim, indices(chance, [shape[dim]], x.size(dim)))
    assert not compare(torch.gather, torch.ones(2, 2), 0, torch.zeros(2, 3, dtype=torch.long))


@pytest.mark.parametrize("function", [torch.Tensor.scatter, torch.Tensor.scatter_])
def test_scatter(function):
    for chance in cases("scatter", 200):
        shape, dtype = chance.shape(chance.randint(1, 4), empty=False), chance.dtype()
        x, dim = chance.tensor(shape, dtype, repeats=False), chance.randrange(len(shape))
        corner = [chance.randint(1, size) for size in shape]
        corner[dim] = chance.randint(0, 7)
        source = chance.tensor([size + chance.randint(0, 1) for size in corner], dtype)
        index = indices(chance, corner, shape[dim])
        assert compare(function, x, dim, index, source if chance.random() < 0.7 else 1)


def compare_factories(factory, *arguments, ulps=0, scale=1.0, **options):
    got = factory(*arguments, device="cuda", **options)
    assert_near(got, factory(*arguments, **options), ulps, scale)


def test_arange():
    for chance in cases("arange", 200):
        dtype = chance.dtype(DTYPES[3:])
        step = chance.choice([1, 2, -3] + [0.25, 0.1, -0.7] * dtype.is_floating_point)
        start = chance.randint(-20, 20)
        end = start + int(step * chance.choice([0, 10, 37, 5000]))
        compare_factories(torch.arange, start, end, step, dtype=dtype, ulps=2, scale=20)
    compare_factories(torch.arange, 2**62, 2**62 + 9, 2)
    with pytest.raises(RuntimeError, match="step must be nonzero"):
        torch.arange(0, 1, 0, device="cuda")


def test_linspace_and_logspace():
    for chance in cases("linspace"):
        ends, steps = [chance.uniform(-3, 3) for _ in range(2)], chance.choice([0, 1, 2, 7, 20000])
        dtype = chance.dtype(REALS)
        compare_factories(torch.linspace, *ends, steps, dtype=dtype, ulps=2, scale=3)
        compare_factories(torch.logspace, *ends, steps, math.e, dtype=dtype, ulps=8, scale=0)
    assert torch.linspace(0.1, 0.7, 9, dtype=torch.float64, device="cuda")[::8].tolist() == [
        0.1,
        0.7,
    ]


def test_eye():
    for chance in cases("eye", 60):
        sizes = [chance.choice([0, 1, 3, 300]) for _ in range(chance.randint(1, 2))]
        compare_factories(torch.eye, *sizes, dtype=chance.dtype())
    assert compare(lambda out: torch.eye(3, 4, out=out), torch.full([4, 6], 7.0)[:, ::2].T)


def test_more_than_2_to_the_31_items():
    side, count = 46342, 2**31 + 9
    ramp = torch.arange(side, dtype=torch.float32, device="cuda")
    below = ramp[:, None] > ramp
    assert below.sum().item() == side * (side - 1) // 2
    assert below[-1, -3:].tolist() == [True, True, False]

    x = below.view(-1).view(torch.uint8)[:count]
    x.fill_(7)[-2] = 9
    assert x.index_select(0, torch.tensor([count - 2, count - 1], device="cuda")).tolist() == [9, 7]
    torch.manual_seed(0)
    x.random_()
    # As the reference moves an A100's generator: a step for the whole, and one for each half.
    assert torch.cuda.default_generators[0].get_offset() == 19424
    assert len(set(x[-9:].tolist())) > 4
    del x, below
    torch.cuda.empty_cache()
