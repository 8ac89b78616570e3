"""Print the seconds that a benchmark takes, for each name on standard input.

usage: speed.py DEVICE     Run `cpu` in a plain process for the baseline.
"""

import functools
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

sys.path.append(str(Path(__file__).parents[1] / "tests/reference"))
from training_memory import Gpt, Mean

Timed = Callable[[], object]
device = sys.argv[1]


def training(model: nn.Module, batch: Tensor, autocast: torch.dtype | None = None) -> Timed:
    model, batch = model.to(device), batch.to(device)
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        with torch.autocast(device, autocast, enabled=autocast is not None):
            loss = model(batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    return step


def on_ones(size: int, function: Callable[[Tensor], object]) -> Timed:
    x = torch.ones(size, device=device)
    return lambda: function(x)


def mlp() -> nn.Module:
    return Mean(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 8))


def convnet() -> nn.Module:
    return Mean(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU())


# name: (set-up that returns the timed call, calls per timing)
BENCHMARKS: dict[str, tuple[Callable[[], Timed], int]] = {
    "add_16": (lambda: on_ones(16, lambda x: x + x), 20000),
    "chain_16": (lambda: on_ones(16, lambda x: ((x * 2 - x).relu() > 0).sum()), 4000),
    "add_16m": (lambda: on_ones(1 << 24, lambda x: x + x), 2),
    "randn_4m": (lambda: on_ones(1 << 22, torch.randn_like), 2),
    "dropout_4m": (lambda: on_ones(1 << 22, lambda x: F.dropout(x, 0.1)), 2),
    "mlp_step": (lambda: training(mlp(), torch.randn(16, 32)), 100),
    "convnet_step": (lambda: training(convnet(), torch.randn(16, 3, 32, 32)), 2),
    "gpt_step": (lambda: training(Gpt(), torch.randint(4096, (2, 128))), 1),
    "gpt_step_bf16": (lambda: training(Gpt(), torch.randint(4096, (2, 128)), torch.bfloat16), 1),
}


@functools.cache
def warmed_up(name: str) -> Timed:
    call = BENCHMARKS[name][0]()
    call()
    return call


if __name__ == "__main__":
    for name in map(str.strip, sys.stdin):
        calls = BENCHMARKS[name][1]
        print(min(timeit.repeat(warmed_up(name), number=calls, repeat=2)) / calls, flush=True)
