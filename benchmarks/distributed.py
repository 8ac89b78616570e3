"""Time a DDP step on two emulated GPUs against the same script on the CPU and Gloo.

usage: python benchmarks/distributed.py
"""

import os
import subprocess
import sys
import time

TARGET = 1.1
ROUNDS = 3


def work(device: str) -> None:
    import torch
    import torch.distributed as dist
    from torch import nn

    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    layers = [part for _ in range(4) for part in (nn.Linear(512, 512), nn.ReLU())]
    encoder = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True)
    cases = {"MLP": (nn.Sequential(*layers), (128, 512)), "transformer": (encoder, (8, 128, 256))}
    for name, (model, shape) in cases.items():
        wrapped = nn.parallel.DistributedDataParallel(model.to(device))
        optimizer, batch = (
            torch.optim.AdamW(wrapped.parameters()),
            torch.randn(shape, device=device),
        )
        times = []
        for _ in range(40):
            started = time.perf_counter()
            loss = wrapped(batch).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            loss.item()
            times.append(time.perf_counter() - started)
        if dist.get_rank() == 0:
            print("median", name, sorted(times)[len(times) // 2])
    dist.destroy_process_group()


def timings(device: str) -> dict[str, float]:
    emulator = ["-m", "ghostgpu", "run", "--gpus", "2"] if device == "cuda" else []
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", *meeting]
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    output = subprocess.check_output(
        [sys.executable, *emulator, *launcher, __file__, device], env=environment, text=True
    )
    rows = [line.split() for line in output.splitlines() if line.startswith("median")]
    return {name: float(seconds) for _, name, seconds in rows}


def main() -> int:
    rounds = [(timings("cuda"), timings("cpu")) for _ in range(ROUNDS)]
    worst = 0.0
    for name in rounds[0][0]:
        ours, theirs = (min(pair[side][name] for pair in rounds) for side in (0, 1))
        print(f"{name}: {ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms, {ours / theirs:.2f}")
        worst = max(worst, ours / theirs)
    return int(worst > TARGET)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        work(sys.argv[1])
    else:
        sys.exit(main())
