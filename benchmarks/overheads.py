"""Measure what ghostgpu adds: to `import torch`, for race detection and TF32, and what a graph saves.

usage: python benchmarks/overheads.py
Each figure comes from alternating rounds within one run, and is the best of them.
"""

import os
import subprocess
import sys
import timeit
from collections.abc import Callable

import ghostgpu
import torch
from torch import nn

# It times the step after the import itself, which a difference between processes would drown.
TIME_ACTIVATION = """
import time, torch
started = time.perf_counter()
import ghostgpu
ghostgpu.enable()
print(time.perf_counter() - started)
"""


def ratio(first: Callable[[], float], second: Callable[[], float]) -> float:
    rounds = [(first(), second()) for _ in range(25)]
    return min(a for a, _ in rounds) / min(b for _, b in rounds)


def training_step(model: nn.Module, batch: torch.Tensor) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.cuda().parameters())

    def step() -> None:
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    return step


def detection(step: Callable[[], None], calls: int) -> float:
    def timed(races: str) -> float:
        ghostgpu.enable(races=races)
        return timeit.timeit(step, number=calls)

    return ratio(lambda: timed("warn"), lambda: timed("off"))


def rounding(step: Callable[[], None]) -> float:
    def timed(override: str) -> float:
        os.environ["NVIDIA_TF32_OVERRIDE"] = override
        return timeit.timeit(step, number=2)

    torch.set_float32_matmul_precision("high")
    return ratio(lambda: timed(""), lambda: timed("0"))


def replay() -> float:
    x, weight = torch.ones(4, 4, device="cuda"), torch.eye(4, device="cuda")

    def chain() -> None:
        y = x
        for _ in range(10):
            y = (y @ weight * 2 - x).tanh().softmax(1)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        chain()
    return ratio(
        lambda: timeit.timeit(graph.replay, number=100), lambda: timeit.timeit(chain, number=100)
    )


def main() -> None:
    added = min(
        float(subprocess.check_output([sys.executable, "-c", TIME_ACTIVATION])) for _ in range(4)
    )
    print(f"added to import torch                  {added:5.2f} s")
    ghostgpu.enable()
    tiny = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 8))
    encoder = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    for name, model, sizes, calls in (
        ("MLP", tiny, (16, 32), 50),
        ("encoder", encoder, (4, 64, 128), 3),
    ):
        cost = detection(training_step(model, torch.randn(sizes, device="cuda")), calls)
        print(f"{name + ' step, detection on / off':38} {cost:5.2f}")
    print(f"50 small operators, replay / eager     {replay():5.2f}")
    convnet = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3))
    for name, model, sizes in (
        ("convnet", convnet, (16, 3, 32, 32)),
        ("encoder", encoder, (4, 64, 128)),
    ):
        cost = rounding(training_step(model, torch.randn(sizes, device="cuda")))
        print(f"{name + ' step, TF32 on / off':38} {cost:5.2f}")


if __name__ == "__main__":
    main()
