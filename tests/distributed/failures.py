"""Ranks that go wrong. Each is started on its own, so that no launcher ends the others.

usage: failures.py WAY RANK SIZE STORE_FILE
"""

import os
import signal
import sys

import torch
import torch.distributed as dist

way, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
device = torch.device("cuda", 0 if way.startswith("one_device") else rank)
torch.cuda.set_device(device)
bound = {"device_id": device} if "device" in way else {}
dist.init_process_group("nccl", f"file://{sys.argv[4]}", rank=rank, world_size=size, **bound)
if way == "one_device_barrier":
    dist.barrier()
    sys.exit()
other_group, x = dist.new_group(), torch.ones(4, device="cuda")
dist.all_reduce(x)
if way == "killed_in_ddp":
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4).cuda())
    loss = model(x).sum()
    os.kill(os.getpid(), signal.SIGKILL) if rank else loss.backward()
elif rank != 1:
    dist.all_reduce(x)
elif way == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
elif way == "other_call":
    dist.broadcast(x, 0)
elif way == "other_size":
    dist.all_reduce(x[:3])
elif way == "other_group":
    dist.all_reduce(x, group=other_group)
