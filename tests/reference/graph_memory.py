"""Print the allocator's figures while graphs that draw random numbers come and go, a JSON line each."""

import gc
import json
import warnings

import torch


def show(name):
    stats = torch.cuda.memory_stats()
    keys = "active.all.current", "active.all.peak", "reserved_bytes.all.current"
    print(json.dumps({"name": name, **{key: stats[key] for key in keys}}))


warnings.simplefilter("ignore")
torch.cuda.init()
graphs, own = [], torch.Generator("cuda")
torch.cuda.set_stream(torch.cuda.Stream())
for generators in [], [None], [None, None], [None, own]:
    graphs.append(torch.cuda.CUDAGraph())
    if own in generators:
        graphs[-1].register_generator_state(own)
    graphs[-1].capture_begin()
    torch.ones(1, device="cuda")
    for generator in generators:
        torch.rand(1, device="cuda", generator=generator)
    graphs[-1].capture_end()
    show(f"graph {len(graphs)} is captured")
while graphs:
    graphs.pop()
    gc.collect()
    show(f"{len(graphs)} are left")
