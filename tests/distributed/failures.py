"""Ranks that go wrong. Each is started on its own, so that no launcher ends the others.

usage: failures.py WAY RANK SIZE STORE_FILE
"""

import os
import signal
import sys

import torch
import torch.distributed as dist

way, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
torch.cuda.set_device(0 if way == "one_device" else rank)
dist.init_process_group("nccl", init_method=f"file://{sys.argv[4]}", rank=rank, world_size=size)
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
