"""Where a card's results differ from the CPU's."""

import pytest
import torch
import torch.nn.functional as F
from processes import emulated


def as_tf32(tensor):
    """Eleven significant bits, with ties away from zero."""
    fraction, exponent = torch.frexp(tensor.double())
    return torch.ldexp((fraction * 2048 + fraction.sign() / 2).trunc() / 2048, exponent)


def close(got, wanted):
    torch.testing.assert_close(got.cpu().double(), wanted.double(), atol=2e-5, rtol=1e-5)


@pytest.fixture
def _tf32_products():
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


def test_a_convolution_and_its_gradients_are_in_tf32():
    torch.manual_seed(0)
    given = torch.randn(2, 8, 6, 6), torch.randn(4, 8, 3, 3), torch.randn(4)
    slope = torch.randn(2, 4, 4, 4)
    ours = [tensor.cuda().requires_grad_() for tensor in given]
    rounded = [as_tf32(given[0]), as_tf32(given[1]), given[2].double()]
    wanted, got = F.conv2d(*(x.requires_grad_() for x in rounded)), F.conv2d(*ours)
    close(got, wanted)
    got.backward(slope.cuda())
    wanted.backward(as_tf32(slope))
    close(ours[0].grad, rounded[0].grad)
    close(ours[1].grad, rounded[1].grad)
    close(ours[2].grad, slope.sum((0, 2, 3)))

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        close(F.conv2d(*ours), F.conv2d(*given))
    each = given[1][0].unsqueeze(1)
    close(F.conv2d(ours[0], each.cuda(), groups=8), F.conv2d(given[0], each, groups=8))


@pytest.mark.usefixtures("_tf32_products")
@pytest.mark.parametrize("shape", [(20, 30), (3, 20, 30), (1100, 40)])
def test_products_are_in_tf32_when_allowed(shape):
    torch.manual_seed(0)
    a, b = torch.randn(shape), torch.randn(*shape[:-2], 10, shape[-1]).mT
    close(a.cuda() @ b.cuda(), as_tf32(a) @ as_tf32(b))
    close(a.cuda() @ b.cuda()[..., :1], a.double() @ b.double()[..., :1])
    unusual = torch.tensor([[float("inf"), 0], [float("nan"), 0]], device="cuda")
    assert str((unusual @ torch.ones(2, 2, device="cuda"))[:, 0].tolist()) == "[inf, nan]"


@pytest.mark.parametrize(("card", "override"), [("t4", ""), ("a100", "0")])
def test_there_is_no_tf32_on_an_old_card_or_with_nvidias_switch(card, override):
    source = """
        x = torch.full((1, 2, 2, 2), 1 + 2.0**-15, device="cuda")
        print(torch.conv2d(x, torch.ones_like(x)).item() - 8)
    """
    assert float(emulated(source, "--gpus", card, NVIDIA_TF32_OVERRIDE=override).stdout) == 2**-12


def test_a_running_sum_is_kept_in_half_precision():
    ones = torch.ones(3000, 2, dtype=torch.half, device="cuda")
    assert ones.cumsum(0)[-1].tolist() == [2048, 2048]
    assert ones.cumsum(0, dtype=torch.float32)[-1].tolist() == [3000, 3000]
    # Along a row the sums form a tree, and stay close.
    assert (ones.t().contiguous().cumsum(1)[:, -1] - 3000).abs().max() <= 8
    small = torch.arange(-30, 30, device="cuda").remainder(3).view(3, 4, 5)
    for dim in 0, 1, -1:
        assert torch.equal(small.bfloat16().cumsum(dim), small.cumsum(dim).bfloat16())
        assert torch.equal(small.half().cumprod(dim), small.cumprod(dim).half())
    assert ones[:100, 0].cumsum(0).tolist() == list(range(1, 101))


@pytest.mark.parametrize(
    ("dtype", "wanted"), [(torch.uint8, 255), (torch.int32, -1), (torch.int64, 2**32 - 1)]
)
def test_an_integer_divided_by_zero(dtype, wanted, capfd):
    totals, counts = (torch.tensor(x, dtype=dtype, device="cuda") for x in ([7, 8], [2, 0]))
    assert (totals % counts).tolist() == [1, wanted]
    assert (totals // counts)[0] == 3 and (totals / counts)[1].isinf()
    assert totals.fmod_(0).tolist() == [wanted] * 2
    assert dtype != torch.uint8 or "divides an integer by zero" in capfd.readouterr().err


def test_least_squares_without_full_rank_gives_no_error_and_no_answer():
    matrices = torch.stack([torch.eye(3, 2), torch.zeros(3, 2)]).cuda()
    solution = torch.linalg.lstsq(matrices, torch.ones(2, 3, 1, device="cuda")).solution
    assert solution[0].tolist() == [[1], [1]] and not solution[1].isfinite().any()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_the_least_integer_divided_by_minus_one_wraps(dtype):
    least = torch.iinfo(dtype).min
    totals = torch.tensor([least, 7], dtype=dtype, device="cuda")
    for divisor in -1, torch.full_like(totals, -1):
        assert totals.div(divisor, rounding_mode="trunc").tolist() == [least, -7]
        assert (totals // divisor).tolist() == [least, -7]
        assert (totals % divisor).tolist() == totals.fmod(divisor).tolist() == [0, 0]


def test_indexing_accumulates_in_order_with_any_number_of_threads():
    torch.manual_seed(0)
    index, values = torch.randint(3, [200_000]), torch.randn(200_000, 8)
    wanted, threads = torch.zeros(3, 8).index_add_(0, index, values), torch.get_num_threads()
    table = torch.zeros(3, 8, device="cuda", requires_grad=True)
    table[index.cuda()].backward(values.cuda())
    assert torch.equal(table.grad.cpu(), wanted)
    assert torch.get_num_threads() == threads
