"""Matrix products against CPU PyTorch, and half precision that rounds once."""

import pytest
import torch
import torch.nn.functional as F
from operands import REALS, assert_near, cases, compare

PRODUCTS = {
    "mm": lambda c, a, b, **_: torch.mm(a, b),
    "mm out": lambda c, a, b, **_: torch.mm(a, b, out=c),
    "addmm": torch.addmm,
    "addmm_": torch.Tensor.addmm_,
    "bmm": lambda c, a, b, **_: torch.bmm(a, b),
    "baddbmm": torch.baddbmm,
    "baddbmm_": torch.Tensor.baddbmm_,
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name):
    for chance in cases(name, 100):
        dtype, sizes = chance.dtype(REALS), [chance.choice([1, 2, 3, 17]) for _ in range(3)]
        sizes[chance.randrange(3)] = chance.choice([0, 1, 5, 5, 40, 1030])
        (m, n, k), batch = sizes, [chance.choice([1, 2, 9])] if "bmm" in name else []
        a, b = (chance.tensor(batch + shape, dtype, False) for shape in ([m, k], [k, n]))
        shape = (
            [*batch, m, n] if name.endswith(("_", "out")) else chance.broadcastable([*batch, m, n])
        )
        c = chance.tensor(shape, dtype, special=False, repeats=False)
        scales = {"alpha": chance.choice([1, -0.5]), "beta": chance.choice([1, 0, 2])}

        def function(c, a, b, scales=scales):
            return PRODUCTS[name](c, a, b, **scales)

        # A half-precision result is the exact one, rounded.
        ulps, scale = (1, 0.1) if dtype.itemsize == 2 else (8, 9 * k + 9)
        assert compare(
            function,
            c,
            a,
            b,
            ulps=ulps,
            scale=scale,
            strides=False,
            oracle=lambda *tensors: function(*(t.double().clone() for t in tensors)),
        )


@pytest.fixture(params=["ieee", "bf16"])
def cpu_precision(request):
    settings = torch.backends.mkldnn.matmul
    before, settings.fp32_precision = settings.fp32_precision, request.param
    yield
    settings.fp32_precision = before


@pytest.mark.parametrize(
    "sizes", [(330, 310, 340), (1, 8200, 4096), (8200, 1, 4096), (70, 60, 9000)]
)
def test_large_products_are_exact_in_every_layout(sizes, cpu_precision):
    """Some hosts give them to another library. The CPU's own precision is not the card's."""
    torch.manual_seed(0)
    m, n, k = sizes
    a = torch.randint(-1000, 1000, [m, k]).float()  # more bits than bfloat16 has
    b, c = torch.randint(-1, 2, [k, n]).float(), torch.randint(9, [m, n]).float()
    exact = a.double() @ b.double()
    layouts = [
        lambda x: x.cuda(),
        lambda x: x.T.contiguous().cuda().T,
        lambda x: F.pad(x.cuda(), (0, 3))[:, :-3],
    ]
    for left, right, out, alpha, beta in [
        (0, 0, 0, 1, 0),
        (0, 1, 2, 1, 1),
        (1, 0, 1, 1, 1),
        (1, 1, 2, 1, 0),
        (2, 2, 0, 1, 1),
        (0, 0, 0, 2, 1),
        (0, 0, 0, 1, 2),
    ]:
        result = layouts[out](c if beta else c * torch.nan)
        result.addmm_(layouts[left](a), layouts[right](b), alpha=alpha, beta=beta)
        assert torch.equal(result.cpu(), (alpha * exact + beta * c).float())


def test_an_addend_with_beta_zero_is_not_read():
    ones, nans = torch.ones(2, 2, device="cuda"), torch.full([2, 2], torch.nan, device="cuda")
    assert torch.addmm(nans, ones, ones, beta=0).tolist() == [[2, 2], [2, 2]]
    assert torch.mm(ones, nans).isnan().all()


def test_mismatched_factors_are_refused():
    assert not compare(torch.mm, torch.ones(2, 3), torch.ones(2, 3))
    assert not compare(torch.mm, torch.ones(2, 2), torch.ones(2, 2).half())
    assert not compare(torch.addmm, torch.ones(3), torch.ones(2, 2), torch.ones(2, 2))


def with_gradients(function, inputs):
    leaves = [t.detach().requires_grad_() for t in inputs]
    output = function(*leaves)
    return output.detach(), *torch.autograd.grad(output, leaves, torch.ones_like(output))


@pytest.mark.parametrize("dtype", REALS[:2])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_half_convolution_in_slices_rounds_once(dtype, layout):
    chance = cases("convolution")[0]
    # Small integers, so that float32 sums are exact in any order.
    shapes = [5, 4, 400, 400], [2, 4, 3, 3], [2]
    inputs = [torch.randint(-1, 2, shape, generator=chance.generator).float() for shape in shapes]
    inputs[0] = inputs[0].contiguous(memory_format=layout)
    expected = with_gradients(F.conv2d, inputs)
    got = with_gradients(F.conv2d, [t.to("cuda", dtype) for t in inputs])
    for ours, theirs in zip(got, expected, strict=True):
        assert torch.equal(ours.cpu(), theirs.to(dtype))
    assert got[0].is_contiguous(memory_format=layout)


@pytest.mark.parametrize("dtype", REALS[:2])
@pytest.mark.parametrize(("batch", "heads", "shared"), [(3, 4, 4), (1, 12, 6)])
def test_half_attention_in_slices_rounds_once(dtype, batch, heads, shared):
    chance = cases("attention")[0]
    shapes = [batch, heads, 2048, 128], [batch, shared, 16, 128], [batch, shared, 16, 128]
    inputs = [torch.randn(shape, generator=chance.generator).to(dtype) for shape in shapes]

    def attend(*tensors):
        return F.scaled_dot_product_attention(*tensors, enable_gqa=heads != shared)

    expected = with_gradients(attend, [t.float() for t in inputs])
    got = with_gradients(attend, [t.cuda() for t in inputs])
    assert_near(got[0], expected[0].to(dtype), ulps=1, scale=0.01)
    # Backward reads the rounded output.
    for ours, theirs in zip(got[1:], expected[1:], strict=True):
        assert_near(ours, theirs.to(dtype), ulps=4, scale=theirs.abs().max().item())
