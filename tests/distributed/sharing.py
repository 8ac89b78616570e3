"""Tensors, events and capacity between two processes, and a process group under mp.spawn."""

import os
import subprocess
import sys
import tempfile

import pytest
import torch
import torch.distributed as dist
import torch.multiprocessing as mp

MIB = 1 << 20


def child(index, pipe, store):
    view, again, event = pipe.recv()
    own = torch.empty(64 * MIB, dtype=torch.uint8, device="cuda:1")
    assert view.device == own.device and view.tolist() == [2, 5, 8]
    assert view.untyped_storage().data_ptr() == again.untyped_storage().data_ptr()
    assert torch.cuda.memory_allocated(1) == 64 * MIB
    with pytest.raises(RuntimeError, match="received from another process"):
        pipe.send(view)
    view.neg_()
    torch.cuda.synchronize(1)
    pipe.send(os.getpid())
    pipe.recv()
    pipe.send(event.query())
    del view, again
    meet(1, store)


def meet(rank, store):
    dist.init_process_group("nccl", init_method=f"file://{store}", rank=rank, world_size=2)
    total = torch.ones(1, device=rank)
    dist.all_reduce(total)
    assert total.item() == 2
    dist.destroy_process_group()


def main(store):
    here, there = mp.Pipe()
    processes = mp.spawn(child, (there, store), join=False, daemon=True)
    there.close()
    neighbour, x = torch.full((5,), 7, device="cuda:1"), torch.arange(9, device="cuda:1")
    with torch.cuda.device(1):
        event, free = torch.cuda.Event(interprocess=True), torch.cuda.mem_get_info()[0]
        here.send((x[2::3], x, event))
        pid = here.recv()
        assert x.tolist() == [0, 1, -2, 3, 4, -5, 6, 7, -8] and neighbour.tolist() == [7] * 5
        assert f"{pid} uses" in torch.cuda.list_gpu_processes()
        assert free - torch.cuda.mem_get_info()[0] > 64 * MIB

        listing = subprocess.check_output([sys.executable, "-m", "ghostgpu", "smi"], text=True)
        ours = listing.partition(os.environ["GHOSTGPU_RUN"])[2].partition("\nrun ")[0]
        assert all(str(word) in ours for word in ("Tesla T4", "NVIDIA L4", pid, os.getpid())), (
            listing
        )

        torch.cuda._sleep(10**12)
        event.record()
        here.send("recorded")
        assert here.recv() is False
    del x
    meet(0, store)
    processes.join()
    torch.cuda.ipc_collect()
    assert torch.cuda.memory_allocated(1) == 512
    print("passed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(f"{folder}/store")
