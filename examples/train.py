"""Train a small transformer to continue a count. It uses every GPU if torchrun starts it."""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--batch-size", type=int, default=16)
options = parser.parse_args()

torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
layers = [
    nn.TransformerEncoderLayer(options.width, 4, 4 * options.width, batch_first=True)
    for _ in range(2)
]
model: nn.Module = nn.Sequential(
    nn.Embedding(100, options.width), *layers, nn.Linear(options.width, 100)
).cuda()
if "RANK" in os.environ:
    dist.init_process_group("nccl")
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)

for _ in range(20):
    tokens = torch.randint(99, (options.batch_size, 32), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.cross_entropy(model(tokens).transpose(1, 2), tokens + 1)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

peak = torch.cuda.max_memory_allocated() >> 20
print(f"loss {loss.item():.2f}, peak {peak} MiB on {torch.cuda.get_device_name()}")
if dist.is_initialized():
    dist.destroy_process_group()
