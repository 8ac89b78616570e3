"""What the race detector reports, and what it must leave alone."""

import inspect
import re

import pytest
import torch
from ghostgpu import RaceError
from processes import emulated


def here():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno}"


def on(stream, work):
    with torch.cuda.stream(stream):
        return work()


@pytest.fixture
def streams():
    return torch.cuda.Stream(), torch.cuda.Stream()


def ready(*sizes, device="cuda"):
    x = torch.zeros(sizes, device=device)
    torch.cuda.synchronize(device)
    return x


def test_a_report_names_both_operations_and_the_fix():
    layer, x, side = torch.nn.Linear(4, 4).cuda(), ready(2, 4), torch.cuda.Stream()
    y, first = layer(x), here()
    with torch.cuda.stream(side), pytest.raises(RaceError) as caught:
        second = here(); y.relu_()  # fmt: skip # noqa: E702
    assert re.fullmatch(
        rf"race at 0x\w+: two streams use the same memory, and nothing orders them\n"
        rf"  first:  aten::addmm writes it on the default stream of cuda:0\n"
        rf" +at {re.escape(first)} in test_\w+\n"
        rf"  second: aten::relu_ (reads|writes) it on stream {side.cuda_stream:#x} of cuda:0\n"
        rf" +at {re.escape(second)} in test_\w+\n"
        r"  fix: .*second_stream\.wait_stream\(first_stream\)",
        str(caught.value),
    )


def test_a_wait_that_comes_too_early_is_no_wait(streams):
    x = ready(4)
    streams[1].wait_stream(streams[0])
    on(streams[0], x.exp_)
    with pytest.raises(RaceError):
        on(streams[1], x.sum)


def test_a_race_between_devices():
    x, side = ready(4, device="cuda:1"), torch.cuda.Stream(1)
    on(side, x.exp_)
    with pytest.raises(RaceError, match="of cuda:1"):
        x.to("cuda:0")
    torch.cuda.current_stream(1).wait_stream(side)
    assert x.to("cuda:0").sum().item() == 4


def test_backward_is_placed_at_its_call(streams):
    x = ready(4).requires_grad_()
    line = here(); x.exp().sum().backward()  # fmt: skip # noqa: E702
    with pytest.raises(RaceError, match=re.escape(line)):
        on(streams[0], x.grad.sum)


def test_a_reused_block_suggests_record_stream(streams):
    x = on(streams[0], lambda: ready(1000))
    on(streams[1], x.sum)
    del x
    with pytest.raises(RaceError, match="record_stream"):
        on(streams[0], lambda: torch.ones(1000, device="cuda"))


@pytest.mark.parametrize(
    "halves",
    [
        lambda x: x.chunk(2),
        lambda x: x.chunk(2, 1),
        lambda x: (x[:, ::2], x[:, 1::2]),
        lambda x: (x.view(-1)[::6], x.view(-1)[1::4]),
        lambda x: (x.diagonal(), x.diagonal(1)),
    ],
    ids=["rows", "columns", "interleaved", "different steps", "diagonals"],
)
def test_disjoint_views_are_quiet_and_the_whole_is_not(halves, streams):
    x = ready(64, 64)
    for stream, half in zip(streams, halves(x), strict=True):
        on(stream, half.exp_)
    with pytest.raises(RaceError):
        on(streams[0], x.sum)


def test_rows_chosen_by_index_are_quiet(streams):
    cache, rows = ready(8, 4), torch.arange(8).cuda()
    on(streams[0], lambda: cache.index_fill_(0, rows[:4], 1))
    on(streams[1], lambda: cache.index_put_((rows[4:],), cache[rows[4:]] + 1))
    with pytest.raises(RaceError):
        cache.sum()


def test_a_successful_query_counts_as_a_wait():
    host = ready(4).to("cpu", non_blocking=True)
    assert torch.cuda.current_stream().record_event().query()
    assert host.tolist() == [0] * 4


@pytest.mark.parametrize("size", [4, 1 << 22], ids=["small", "threaded"])
@pytest.mark.parametrize("through_numpy", [False, True])
def test_the_host_reading_a_download_is_raised_by_the_next_wait(size, through_numpy):
    x, host = ready(size), torch.ones(size).pin_memory()
    view = host.numpy() if through_numpy else host
    host.copy_(x, non_blocking=True)
    _, line = view.sum(), here()
    with pytest.raises(RaceError, match=f"before its download has ended(?s:.*){re.escape(line)}"):
        torch.cuda.synchronize()


def test_the_host_may_read_an_upload_but_not_write_it():
    host = torch.ones(1024).pin_memory()
    x = host.cuda(non_blocking=True)
    assert host.sum() == 1024
    torch.cuda.synchronize()
    x.copy_(host, non_blocking=True)
    host.numpy()[5] = 2
    with pytest.raises(RaceError, match="before its upload has ended"):
        x.sum().item()


def test_halves_of_one_pinned_page_are_quiet():
    host, x = torch.zeros(2, 8).pin_memory(), ready(2, 8)
    for half in (0, 1):
        host[half] = half + 1
        x[half].copy_(host[half], non_blocking=True)
    assert x.sum().item() == 24


def test_branches_of_a_capture_that_race(streams):
    x = ready(4)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        streams[0].wait_stream(torch.cuda.current_stream())
        x.exp_()
        with pytest.raises(RaceError):
            on(streams[0], x.exp_)
        torch.cuda.current_stream().wait_stream(streams[0])


RACY_LOOP = """
    x, side = torch.zeros(4, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    for _ in range(5):
        x.add_(1)
        with torch.cuda.stream(side):
            x.mul_(1)
    torch.cuda.synchronize()
    print(x[0].item())
"""


@pytest.mark.parametrize(("options", "reports"), [((), 1), (("--races", "off"), 0)])
def test_each_race_is_printed_once_or_not_at_all(options, reports):
    done = emulated(RACY_LOOP, *options)
    assert (done.stdout, done.stderr.count("ghostgpu: race at")) == ("5.0\n", reports)


def test_a_race_with_no_later_wait_fails_at_exit():
    source = "print(torch.ones(4, device='cuda').to('cpu', non_blocking=True).sum().item())"
    done = emulated(source, "--races", "error", status=1)
    assert (done.stdout, "RaceError: race at" in done.stderr) == ("4.0\n", True)


def test_a_real_crash_still_reaches_the_fault_handler():
    source = """
        import ctypes, faulthandler, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.enable()
        pending = torch.ones(4, device="cuda").to("cpu", non_blocking=True)
        ctypes.string_at(8)
    """
    assert "Segmentation fault" in emulated(source, status=-11).stderr
