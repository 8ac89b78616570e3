"""Memory: figures from real cards, the history, the run's processes, and the two ways to run out."""

import os
import pickle
import re
import shutil
import subprocess
import sys

import pytest
import torch
from processes import emulated
from torch.cuda import _memory_viz

MIB = 2**20


def test_workspaces_are_kept_for_each_thread():
    """The figures are from a real GPU: erees1.github.io, 2023-06-13-transformer-memory.md."""
    source = """
        a = torch.randn(2, 2, requires_grad=True).cuda()
        a.retain_grad()
        b = a.mm(a)
        forward = torch.cuda.memory_allocated()
        g = torch.randn(2, 2).cuda()
        b.backward(g)
        torch.cuda.empty_cache()
        print(forward, torch.cuda.memory_allocated())
    """
    assert emulated(source, TORCH_CUBLAS_WORKSPACE_CACHE=1).stdout == "8520704 17041408\n"


def test_the_history_names_python_lines_and_is_readable(tmp_path):
    def allocate_here():
        return torch.empty(3 * MIB + 1, dtype=torch.uint8, device="cuda")

    torch.cuda.memory._record_memory_history(max_entries=5)
    try:
        for _ in range(4):
            kept = allocate_here()
        torch.cuda.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    finally:
        torch.cuda.memory._record_memory_history(None)
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())
    (block,) = (
        b for s in snapshot["segments"] for b in s["blocks"] if b["address"] == kept.data_ptr()
    )
    line = allocate_here.__code__.co_firstlineno + 1
    assert block["frames"][0] == {"filename": __file__, "name": "allocate_here", "line": line}
    actions = [entry["action"] for entry in snapshot["device_traces"][0]]
    assert (len(actions), actions[-3:]) == (5, ["alloc", "free_requested", "free_completed"])
    assert "total_allocated" in _memory_viz.segsum(snapshot)
    assert "Device 0" in _memory_viz.trace(snapshot)
    assert "<html" in _memory_viz.trace_plot(snapshot)


def test_the_accelerator_api_reads_the_same_allocator():
    before = torch.accelerator.memory_allocated()
    kept = torch.empty(1000, device="cuda")
    assert torch.accelerator.memory_allocated() - before == 4096 >= kept.nbytes
    assert torch.accelerator.memory_reserved() == torch.cuda.memory_reserved()
    assert torch.accelerator.get_memory_info() == torch.cuda.mem_get_info()


def test_pinned_memory_is_cached_and_counted():
    torch.cuda.init()
    torch._C._host_emptyCache()
    before = torch.cuda.host_memory_stats()
    for _ in range(3):
        torch.empty(5 * MIB, dtype=torch.uint8, pin_memory=True)
    grown = {key: n - before[key] for key, n in torch.cuda.host_memory_stats().items()}
    assert (grown["num_host_alloc"], grown["allocated_bytes.current"]) == (1, 8 * MIB)
    assert (grown["active_requests.allocated"], grown["active_bytes.current"]) == (3, 0)


def test_the_processes_of_a_run_share_a_card_until_they_die():
    hold = "import torch; x = torch.empty(2**28, device='cuda:1'); print(flush=True); input()"
    free = torch.cuda.mem_get_info(1)[0]
    with subprocess.Popen(
        [sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        listed = dict(re.findall(r"process +(\d+) uses +(\d+)", torch.cuda.list_gpu_processes(1)))
        taken = free - torch.cuda.mem_get_info(1)[0]
        child.kill()
    assert listed.keys() == {str(os.getpid()), str(child.pid)}
    assert int(listed[str(child.pid)]) * MIB == taken == (1024 + 481) * MIB
    assert torch.cuda.mem_get_info(1)[0] == free


def test_a_cpu_kernels_scratch_does_not_show():
    x = torch.ones(64, 64, 64, device="cuda", dtype=torch.bfloat16)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    y = torch.nn.functional.layer_norm(x, [64])
    assert torch.cuda.max_memory_allocated() - before == y.nbytes + 2 * 4 * 64 * 64


@pytest.mark.parametrize(
    "work",
    [
        lambda x: x.view(-1, 1) + x,
        lambda x: torch.nn.functional.conv1d(x.view(1, 1, -1), x.view(-1, 1, 1)),
        lambda x: x.view(1, -1).index_select(0, x.long()),
    ],
    ids=["structured", "whole", "unstructured"],
)
def test_a_full_card_fails_before_the_work_is_done(work):
    x = torch.zeros(2**19, device="cuda")  # each result would take 1 TiB
    with pytest.raises(
        torch.OutOfMemoryError, match=r"Tried to allocate 1024\.00 GiB\. GPU 0 has a total"
    ):
        work(x)
    assert x.sum().item() == 0


def test_a_full_host_is_an_error_and_not_a_kill():
    source = """
        x = torch.empty(2**41, device="cuda")
        try:
            x.zero_()
        except RuntimeError as error:
            print(type(error).__name__, error)
        print(x[:4].fill_(2).sum().item())
    """
    output = emulated(source, "--memory", "9TiB").stdout
    assert output.startswith("RuntimeError the host is out of memory")
    assert "--dry" in output
    assert output.endswith("8.0\n")


def resident_bytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_released_segments_go_back_to_the_host():
    x = torch.ones(512 * MIB, dtype=torch.uint8, device="cuda")
    held = resident_bytes()
    del x
    torch.cuda.empty_cache()
    assert held - resident_bytes() > 500 * MIB


def test_settings_can_change_while_running():
    torch._C._accelerator_setAllocatorSettings("roundup_power2_divisions:2")
    try:
        before = torch.cuda.memory_allocated()
        kept = torch.empty(4097, dtype=torch.uint8, device="cuda")
        assert torch.cuda.memory_allocated() - before == 6144 > kept.nbytes
    finally:
        torch._C._accelerator_setAllocatorSettings("")


def test_a_plug_in_linked_to_the_real_runtime_is_rebound(tmp_path):
    """A library of our own stands in for the runtime, and fails as that does without a GPU."""
    (tmp_path / "runtime.c").write_text("int cudaMalloc(void **p, long n) { return 100; }")
    (tmp_path / "plug.c").write_text(
        "int cudaMalloc(void **, long);\n"
        "void *take(long n) { void *p = 0; cudaMalloc(&p, n); return p; }\nvoid give(void *p) {}\n"
    )
    compile_shared = [shutil.which("cc"), "-shared", "-fPIC", "-Wl,-z,now,-z,relro", "-o"]
    for name in ("runtime", "plug"):
        subprocess.run(
            [*compile_shared, tmp_path / f"{name}.so", tmp_path / f"{name}.c"], check=True
        )
    source = f"""
        plug = torch.cuda.CUDAPluggableAllocator({str(tmp_path / "plug.so")!r}, "take", "give")
        torch.cuda.change_current_allocator(plug)
        print(torch.ones(3, device="cuda").tolist())
    """
    assert emulated(source, LD_PRELOAD=tmp_path / "runtime.so").stdout == "[1.0, 1.0, 1.0]\n"


@pytest.mark.parametrize(("context", "is_kept"), [("state", False), ("alloc", True)])
def test_a_segment_keeps_its_stack_only_if_allocations_do(context, is_kept):
    torch.cuda.memory._record_memory_history(context=context)
    try:
        with torch.cuda.use_mem_pool(pool := torch.cuda.MemPool()):
            torch.ones(4, device="cuda")
        (segment,) = pool.snapshot()
    finally:
        torch.cuda.memory._record_memory_history(None)
    assert bool(segment["frames"]) == is_kept
