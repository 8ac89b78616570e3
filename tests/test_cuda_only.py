"""Operators that only CUDA has, and the settings around them."""

import runpy

import pytest
import torch
import torch.nn.functional as F
from processes import GHOSTGPU, ROOT, emulated, run
from torch.testing import assert_close


def test_the_steps_of_batch_norm_over_two_halves_give_the_whole():
    torch.manual_seed(0)
    x, grad = torch.randn(2, 7, 3, 4, device="cuda").unbind()
    weight, bias = torch.randn(2, 3, device="cuda").unbind()
    running, expected_running = ([torch.zeros_like(bias), torch.ones_like(bias)] for _ in range(2))
    leaves = [t.clone().requires_grad_() for t in (x, weight, bias)]
    whole = F.batch_norm(leaves[0], *expected_running, *leaves[1:], True, 0.3)

    counts = torch.tensor([2 * 4, 5 * 4], device="cuda")
    parts = zip(*(torch.batch_norm_stats(part, 1e-5) for part in x.split([2, 5])), strict=True)
    figures = torch.batch_norm_gather_stats_with_counts(
        x, *map(torch.stack, parts), *running, 0.3, 1e-5, counts.float()
    )
    *sums, of_weight, of_bias = torch.batch_norm_backward_reduce(
        grad, x, *figures, weight, True, True, True
    )
    of_input = torch.batch_norm_backward_elemt(grad, x, *figures, weight, *sums, counts.int())

    assert_close(torch.batch_norm_elemt(x, weight, bias, *figures, 1e-5), whole)
    assert_close(running, expected_running)
    assert_close((of_input, of_weight, of_bias), torch.autograd.grad(whole, leaves, grad))


def test_out_dtype_keeps_what_half_precision_would_lose():
    a = torch.tensor([[256.0, 1]], device="cuda", dtype=torch.bfloat16)
    b = torch.ones(2, 1, device="cuda", dtype=torch.bfloat16)
    assert (a @ b).item() == 256
    assert torch.mm(a, b, out_dtype=torch.float32).item() == 257
    assert torch.baddbmm(b[0], a[None], b[None], out_dtype=torch.float32, beta=2).item() == 259
    with pytest.raises(RuntimeError, match="out_dtype"):
        torch.mm(a, b, out_dtype=torch.float64)


def test_features_follow_the_card():
    source = """
        from torch.nn.attention import SDPBackend, sdpa_kernel
        for device in range(3):
            x, one = torch.ones(1, 1, 16, 16, device=device).half(), torch.ones((), device=device)
            params = torch.backends.cuda.SDPAParams(x, x, x, None, 0.0, False, False)
            eight = x[0, 0].to(torch.float8_e4m3fn)
            try:
                product = torch._scaled_mm(eight, eight.t(), one, one, out_dtype=torch.float16)[0, 0].item()
            except RuntimeError as error:
                product = "compute capability" in str(error)
            print(torch.backends.cuda.can_use_flash_attention(params), product)
    """
    assert emulated(source, "--gpus", "t4,a100,l4").stdout == "False True\nTrue True\nTrue 16.0\n"


def test_half_precision_fft_needs_a_power_of_two():
    x = torch.ones(12, device="cuda").half()
    assert torch.view_as_real(torch.fft.rfft(x[:8]))[0].tolist() == [8, 0]
    with pytest.raises(RuntimeError, match="powers of two"):
        torch.fft.rfft(x)


def test_settings_profiling_and_functional_transforms():
    assert torch.backends.cudnn.is_available() and torch.backends.cudnn.version() > 90000
    assert torch.backends.cuda.cufft_plan_cache.max_size == 4096
    x = torch.arange(4.0, device="cuda")
    with torch.profiler.profile(profile_memory=True) as profile, torch.cuda.nvtx.range("step"):
        slopes = torch.func.vmap(torch.func.grad(torch.sin))(x)
    assert_close(slopes, x.cos())
    assert any(event.device_memory_usage for event in profile.key_averages())


def test_tritons_interpreter_can_be_asked_for(tmp_path):
    pytest.importorskip("triton")
    (tmp_path / "double.py").write_text(
        "import torch, triton, triton.language as tl\n"
        "@triton.jit\n"
        "def double(x, n, BLOCK: tl.constexpr):\n"
        "    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
        "    tl.store(x + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)\n"
        "x = torch.arange(5, device='cuda')\n"
        "double[(2,)](x, 5, BLOCK=4)\n"
        "print(x.tolist(), type(double).__name__)\n"
    )
    done = run([*GHOSTGPU, "run", tmp_path / "double.py"], TRITON_INTERPRET=1)
    assert done.stdout == "[0, 2, 4, 6, 8] InterpretedFunction\n"


def test_the_docs_list_every_public_name():
    generator = runpy.run_path(str(ROOT / "scripts/names.py"))
    page = generator["PAGE"].read_text()
    assert page == generator["page"](), "run scripts/names.py"
    assert [name for name in torch.cuda.__all__ if f"| `{name}` |" not in page] == []


@pytest.mark.parametrize("dtype", [torch.int64, torch.int16])
def test_unpooling_integers(dtype):
    most = torch.iinfo(dtype).max
    values, places = torch.tensor([[[-1, most]]], dtype=dtype), torch.tensor([[[1, 2]]])
    unpooled = torch.nn.functional.max_unpool1d(values.cuda(), places.cuda(), 2)
    assert (unpooled.dtype, unpooled.tolist()) == (dtype, [[[0, -1, most, 0]]])


def test_ldexp_with_integer_exponents():
    x = torch.ones(2, device="cuda", requires_grad=True)
    y = torch.ldexp(x, torch.tensor([3, 0], device="cuda"))
    y.sum().backward()
    assert y.tolist() == x.grad.tolist() == [8, 1]


def test_histograms_of_integers():
    x = torch.tensor([0, 1, 1, 7, 8, 9, -1], dtype=torch.int32, device="cuda")
    assert x.histc(4, 0, 8).tolist() == [3, 0, 0, 2]
    assert x.histc(2).tolist() == [4, 3]
    assert x[1:3].histc(3).tolist() == [0, 2, 0]
    assert x.histc(2).dtype == torch.int32


@pytest.mark.parametrize("shape", [(4, 4), (2, 3, 5), (2, 5, 3)])
def test_lu_without_pivots(shape):
    torch.manual_seed(0)
    x = torch.randn(shape, dtype=torch.float64, device="cuda")
    order, lower, upper = torch.linalg.lu(x, pivot=False)
    assert not order.numel()
    assert_close((lower.tril(), upper.triu(), lower @ upper), (lower, upper, x))


def test_the_drivers_are_cusolvers():
    x = torch.tensor([[3.0, 0], [0, 4], [0, 0]], device="cuda")
    assert_close(torch.linalg.svdvals(x, driver="gesvd").tolist(), [4.0, 3.0])
    fit = torch.linalg.lstsq(x, x.new_full([3, 1], 12))
    assert_close(fit.solution.tolist(), [[4.0], [3.0]])
    assert (fit.residuals.tolist(), fit.rank.numel()) == ([144], 0)
    with pytest.raises(RuntimeError, match="other than `gels`"):
        torch.linalg.lstsq(x, x, driver="gelsd")


def test_cudnns_convolutions_by_name():
    image, weight, bias = torch.randn(2, 4, 5, 5), torch.randn(4, 2, 3, 3), torch.randn(4)
    given, settings = (image.cuda(), weight.cuda()), {"stride": 2, "padding": 1, "groups": 2}
    plain, two, one = torch.conv2d(image, weight, **settings), (2, 2), (1, 1)
    flags, extra = (False, False, True), plain.neg()
    got = [
        torch.cudnn_convolution(*given, one, two, one, 2, *flags),
        torch.cudnn_convolution_transpose(*given, one, one, two, one, 2, *flags),
        torch.cudnn_convolution_relu(*given, None, two, one, one, 2),
        torch.cudnn_convolution_add_relu(*given, extra.cuda(), 3, bias.cuda(), two, one, one, 2),
    ]
    wanted = [plain, torch.conv_transpose2d(image, weight, output_padding=1, **settings)]
    wanted += [plain.relu(), (plain + 3 * extra + bias[:, None, None]).relu()]
    torch.testing.assert_close([x.cpu() for x in got], wanted, atol=2e-2, rtol=0)


def test_memory_that_is_registered_first_of_all_is_pinned():
    source = """
        x = torch.ones(20)
        torch.cuda.cudart().cudaHostRegister(x.data_ptr(), x.nbytes, 0)
        print(x.is_pinned())
    """
    assert emulated(source).stdout == "True\n"


def test_gpudirect_storage_is_refused():
    """NVIDIA's library would search for its driver without end."""
    with pytest.raises(RuntimeError, match=r"does not emulate|not supported on this platform"):
        torch.cuda.gds.gds_register_buffer(torch.ones(4, device="cuda").untyped_storage())
