"""Several processes, with all of their traffic on loopback."""

import os
import re
import socket
import sys
from pathlib import Path

import pytest
from processes import GHOSTGPU, LOOPBACK, ROOT, emulated, finish, run, start, torchrun

PROGRAMS = ROOT / "tests/distributed"


def passed(output):
    return sorted(map(int, re.findall(r"rank (\d+) passed", output)))


def test_every_collective():
    done = run(torchrun(4, PROGRAMS / "collectives.py"), **LOOPBACK)
    assert passed(done.stdout) == [0, 1, 2, 3]
    # Some releases of Gloo announce the one group that asks for it. NCCL's must say nothing.
    assert done.stdout.count("[Gloo]") <= 4


def test_parallel_training_on_two_ranks(tmp_path):
    assert passed(run(torchrun(2, PROGRAMS / "training.py", tmp_path), **LOOPBACK).stdout) == [0, 1]


@pytest.mark.sweep
def test_parallel_training_on_two_nodes_of_two_ranks(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = "--master-addr=127.0.0.1", f"--master-port={unused.getsockname()[1]}"
    nodes = [
        start(
            torchrun(
                2,
                PROGRAMS / "training.py",
                tmp_path,
                meeting=("--nnodes=2", f"--node-rank={node}", *address),
            ),
            **LOOPBACK,
        )
        for node in (0, 1)
    ]
    assert [passed(finish(node).stdout) for node in nodes] == [[0, 1], [2, 3]]


FAILURES = {
    "killed": (
        3,
        r"rank 1 (and rank \d )?died.*while rank \d was in all_reduce\(SUM\) of 4 float32 at .*failures\.py:\d+",
    ),
    "killed_in_ddp": (2, r"rank 1 died.*while rank 0 was in all_reduce\(SUM\) of 20 float32"),
    "other_call": (
        2,
        r"rank 0 calls all_reduce\(SUM\).*failures\.py:\d+\n.*rank 1 calls broadcast",
    ),
    "other_size": (
        2,
        r"rank 0 calls all_reduce\(SUM\) of 4 .*\n.*rank 1 calls all_reduce\(SUM\) of 3 ",
    ),
    "other_group": (
        2,
        r"rank 0 waits for rank 1 in all_reduce.*\n.*rank 1 waits for rank 0 in all_reduce",
    ),
    "one_device": (2, "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 0"),
    "one_device_barrier": (2, "Duplicate GPU detected"),
}


@pytest.mark.parametrize("way", FAILURES)
def test_ranks_that_go_wrong_all_end_with_an_error(way, tmp_path):
    """A rank that hung would sit out NCCL's ten minutes, and fail on `finish`'s limit."""
    size, message = FAILURES[way]
    name = f"test-{os.urandom(4).hex()}"
    run_variables = ["--", "env", f"GHOSTGPU_RUN={name}", sys.executable, PROGRAMS / "failures.py"]
    ranks = [
        start(
            [
                *GHOSTGPU,
                "run",
                "--gpus",
                str(size),
                *run_variables,
                way,
                str(rank),
                str(size),
                tmp_path / "store",
            ],
            **LOOPBACK,
        )
        for rank in range(size)
    ]
    for rank, process in enumerate(ranks):
        if "killed" in way and rank == 1:
            finish(process, -9)
        else:
            errors = finish(process, 1, seconds=120).stderr
            assert re.search(f"DistBackendError: (?s:.*){message}", errors), errors[-1000:]
    assert not list(Path(f"/tmp/ghostgpu-{os.geteuid()}").glob(f"{name}.*"))


def test_a_groups_card_its_dtypes_and_its_end():
    source = """
        import pytest, torch.distributed as dist
        from ghostgpu._distributed.nccl import BINDS_GROUPS
        def join(**bound):
            dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, **bound)
        def refuses(words, *arguments):
            with pytest.raises((RuntimeError, TypeError), match=words):
                dist.all_reduce(*arguments)
        join(device_id=torch.device("cuda:1"))
        x = torch.ones(4, device=1)
        refuses("bound to device cuda:1|not on device passed", x.to(0))
        refuses("data type", x.to(torch.uint32))
        refuses("Unsupported Float8", x.to(torch.float8_e4m3fnuz))
        dist.broadcast(x.to(torch.float8_e4m3fnuz), 0)
        dist.all_reduce(x)
        dist.group.WORLD.abort()
        refuses("was aborted", x)
        dist.destroy_process_group()
        torch.cuda.set_device(1)
        join()
        refuses("bound to device cuda:0", x) if BINDS_GROUPS else dist.all_reduce(x)
    """
    emulated(source, "--gpus", "2", **LOOPBACK)


def test_spawned_processes_share_tensors_events_and_the_cards_capacity():
    program = PROGRAMS / "sharing.py"
    assert (
        run([*GHOSTGPU, "run", "--gpus", "t4,l4", "--races", "error", program], **LOOPBACK).stdout
        == "passed\n"
    )


def test_mixed_cards_in_one_process():
    source = """
        from torch import nn
        from torch.cuda import nccl
        print([torch.cuda.get_device_capability(i) for i in (0, 1)], torch.cuda.can_device_access_peer(0, 1))
        parts = [torch.full((4,), i + 1.0, device=i) for i in (0, 1)]
        halves = [torch.empty(2, device=i) for i in (0, 1)]
        nccl.reduce_scatter(parts, halves)
        nccl.all_gather([half + i for i, half in enumerate(halves)], parts)
        nccl.all_reduce(parts)
        nccl.broadcast(halves, 1)
        print(parts[0].tolist(), parts[1].tolist(), torch.cuda.memory_allocated(1))
        torch.manual_seed(0)
        layer, batch = nn.Conv1d(2, 3, 1).cuda(), torch.randn(6, 2, 4)
        wanted = torch.autograd.grad(layer(batch.cuda()).square().sum(), layer.weight)
        nn.DataParallel(layer)(batch.pin_memory()).square().sum().backward()
        torch.testing.assert_close(layer.weight.grad, wanted[0])
    """
    done = emulated(source, "--gpus", "a100,t4", "--races", "error", NVIDIA_TF32_OVERRIDE=0)
    assert done.stdout.splitlines() == [
        "[(8, 0), (7, 5)] True",
        "[6.0, 6.0, 8.0, 8.0] [6.0, 6.0, 8.0, 8.0] 1024",
    ]
