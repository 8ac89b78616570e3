"""Print the median microseconds of common kinds of work, a JSON line each."""

import json
import statistics

import torch
import torch.nn.functional as F


def ones(*shape, dtype=torch.float16):
    return torch.ones(shape, dtype=dtype, device="cuda")


def pinned(count):
    return torch.empty(count, dtype=torch.float16, pin_memory=True)


# Each gives a function and its arguments.
WORK = {
    **{
        f"mm {size} {dtype}": lambda n=size, t=dtype: (
            torch.mm,
            ones(n, n, dtype=t),
            ones(n, n, dtype=t),
        )
        for size in (256, 1024, 4096)
        for dtype in (torch.float16, torch.float32)
    },
    **{f"add {n}": lambda n=n: (torch.add, ones(n), ones(n)) for n in (16, 1 << 20, 1 << 27)},
    "sum": lambda: (torch.sum, ones(1 << 27)),
    "softmax": lambda: (torch.softmax, ones(8192, 8192), -1),
    "layer_norm": lambda: (F.layer_norm, ones(16384, 4096), [4096]),
    "attention": lambda: (F.scaled_dot_product_attention, *[ones(8, 16, 2048, 64)] * 3),
    "conv2d": lambda: (F.conv2d, ones(64, 128, 56, 56), ones(128, 128, 3, 3)),
    "upload pinned": lambda: (torch.Tensor.copy_, ones(1 << 26), pinned(1 << 26)),
    "upload pageable": lambda: (torch.Tensor.copy_, ones(1 << 26), torch.ones(1 << 26).half()),
    "item": lambda: (torch.Tensor.item, ones(1)),
}


def microseconds(function, *arguments):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    function(*arguments)
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end)


for name, prepare in WORK.items():
    call = prepare()
    times = [microseconds(*call) for _ in range(25)][5:]
    print(
        json.dumps({"name": name, "microseconds": round(statistics.median(times), 1)}), flush=True
    )
