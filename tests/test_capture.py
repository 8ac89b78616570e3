"""Graphs, and the rest of what streams do, beyond the acceptance suite."""

import pytest
import torch
import torch.nn.functional as F


def capture(work, **options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        result = work()
    return graph, result


def fork_and_leave(x):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x.add_(1)


FORBIDDEN = {
    "item": lambda x: x.sum().item(),
    "download": lambda x: torch.empty(4, pin_memory=True).copy_(x),
    "synchronize": lambda x: torch.cuda.synchronize(),
    "query": lambda x: torch.cuda.current_stream().query(),
    "nonzero": lambda x: x.nonzero(),
    "mask": lambda x: x[x > 0],
    "masked assignment": lambda x: x.index_put_((x > 0,), x),
    "unique": lambda x: x.unique(),
    "unjoined": fork_and_leave,
}


@pytest.mark.parametrize("name", FORBIDDEN)
def test_a_forbidden_call_fails_and_leaves_the_process_usable(name):
    x = torch.ones(4, device="cuda")
    # As on a card, the failure leaves torch.cuda.graph's own stream current.
    with (
        torch.cuda.stream(torch.cuda.current_stream()),
        pytest.raises(torch.AcceleratorError) as caught,
    ):
        capture(lambda: FORBIDDEN[name](x))
    if name == "unjoined":
        assert caught.value.error_code == 904
    else:
        assert (caught.value.error_code, caught.value.__context__.error_code) == (901, 900)
    graph, y = capture(lambda: x + 1)
    graph.replay()
    assert y.tolist() == [2] * 4


REFUSED = {
    "download": (lambda x: x.cpu(), "unless the CPU tensor is pinned|during capture"),
    "upload": (lambda x: x.new_tensor([1]), "unless the CPU tensor is pinned|during capture"),
    "new seed": (lambda x: torch.cuda.manual_seed(1), "only if new seed is the same"),
    "any seed": (lambda x: torch.cuda.seed(), "Cannot call CUDAGeneratorImpl::seed during"),
    "offset": (lambda x: torch.cuda.default_generators[0].get_offset(), "::get_offset during"),
    "generator": (lambda x: torch.Generator("cuda"), "Cannot construct a new CUDAGeneratorImpl"),
}


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize("name", REFUSED)
def test_what_pytorch_itself_refuses_to_capture(name):
    torch.manual_seed(0)
    x, (work, message) = torch.ones(4, device="cuda"), REFUSED[name]
    with torch.cuda.stream(torch.cuda.current_stream()), pytest.raises(RuntimeError, match=message):
        capture(lambda: work(x))


def test_a_replay_reads_and_writes_pinned_memory():
    source, target = torch.zeros(3).pin_memory(), torch.zeros(3).pin_memory()
    graph, _ = capture(lambda: target.copy_(source.cuda(non_blocking=True) * 2, non_blocking=True))
    for value in (1, 2):
        source.fill_(value)
        graph.replay()
        torch.cuda.synchronize()
        assert target.tolist() == [2 * value] * 3


def test_a_cpu_scalar_keeps_the_value_that_it_was_captured_with():
    x, factor = torch.ones(2, device="cuda", dtype=torch.half), torch.tensor(3.0)
    graph, y = capture(lambda: torch.xlogy(factor, x * torch.e))
    factor.fill_(5)
    graph.replay()
    assert y.tolist() == pytest.approx([3, 3], rel=1e-2)


def test_a_captured_step_with_dropout_attention_and_batch_norm_matches_eager():
    def build():
        torch.manual_seed(0)
        norm, x = torch.nn.BatchNorm1d(8).cuda(), torch.randn(4, 8, 8, device="cuda")
        optimizer = torch.optim.Adam(norm.parameters(), capturable=True, fused=True)

        def step():
            optimizer.zero_grad()
            y = F.dropout(norm(x))[None]
            F.scaled_dot_product_attention(y, y, y, dropout_p=0.5).square().sum().backward()
            optimizer.step()

        return norm, step

    eager, step = build()
    for _ in range(4):
        step()
    graphed, step = build()
    step()
    graph, _ = capture(step)
    for _ in range(3):
        graph.replay()
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict())


def test_a_pool_outlives_its_graph_only_while_its_tensors_do():
    x = torch.ones(2**20, device="cuda")
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    graph, y = capture(lambda: x + 1)
    del y
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() - before >= 20 * 2**20
    del graph
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == before


def test_external_events_time_a_replay():
    start, end = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
    cycles = 20 * torch.cuda.get_device_properties().clock_rate
    graph, _ = capture(lambda: (start.record(), torch.cuda._sleep(cycles), end.record()))
    graph.replay()
    end.synchronize()
    assert start.elapsed_time(end) >= 20


def test_a_sleeping_stream_holds_back_a_recorded_block():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(500 * torch.cuda.get_device_properties().clock_rate)
    x = torch.empty(3000, device="cuda")
    address = x.data_ptr()
    x.record_stream(side)
    del x
    assert torch.empty(3000, device="cuda").data_ptr() != address or side.query()
    side.synchronize()
    assert torch.empty(3000, device="cuda").data_ptr() == address


def test_generic_streams_and_events_order_work():
    side, event = torch.Stream("cuda"), torch.Event("cuda", enable_timing=True)
    with side:
        x = torch.ones(4, device="cuda")
        event.record()
    torch.accelerator.current_stream().wait_event(event)
    assert x.sum().item() == 4
    assert event.query()


def test_sync_debug_mode_reports_hidden_waits():
    x = torch.ones(2, device="cuda")
    try:
        torch.cuda.set_sync_debug_mode("warn")
        with pytest.warns(UserWarning, match="synchronizing CUDA operation"):
            x.nonzero()
        torch.cuda.set_sync_debug_mode("error")
        x.add_(1).to("cpu", non_blocking=True)
        with pytest.raises(RuntimeError, match="synchronizing CUDA operation"):
            x[0].item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_sleeping_stream_holds_back_a_pinned_block():
    pinned, target = torch.ones(12345).pin_memory(), torch.empty(12345, device="cuda")
    address = pinned.data_ptr()
    torch.cuda._sleep(1 << 30)
    target.copy_(pinned, non_blocking=True)
    del pinned
    other = torch.ones(12345).pin_memory()
    assert other.data_ptr() != address
    torch.cuda.synchronize()
    assert torch.ones(12345).pin_memory().data_ptr() == address
