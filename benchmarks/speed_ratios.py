"""Print each benchmark's time on ghostgpu over its time on plain CPU PyTorch.

usage: speed_ratios.py [BENCHMARK...]

The two take turns, since a shared machine's speed drifts, and each time is the best of its rounds.
The exit status is 1 if a target is missed.
"""

import subprocess
import sys
import time
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
HOST_HAS_BF16 = CPU_INFO.exists() and "bf16" in CPU_INFO.read_text()
ROUNDS = 12
TARGETS = {
    "add_16": 0.8,
    "chain_16": 1.0,
    "add_16m": 0.5,
    "randn_4m": 0.5,
    "dropout_4m": 0.3,
    "mlp_step": 0.75,
    "convnet_step": 0.95,
    "gpt_step": 0.9,
    "gpt_step_bf16": 0.9 if HOST_HAS_BF16 else 0.06,
}


def ask(process: "subprocess.Popen[str]", name: str) -> float:
    assert process.stdin and process.stdout
    time.sleep(0.22)  # for the other's threads to stop spinning; LLVM's do so for 0.2 s
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main(names: list[str]) -> bool:
    speed = str(Path(__file__).with_name("speed.py"))
    sides = [
        subprocess.Popen(
            [sys.executable, *words], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        for words in ([speed, "cpu"], ["-m", "ghostgpu", "run", speed, "cuda"])
    ]
    print(f"{'':14} {'CPU, µs':>12} {'ghostgpu, µs':>12} {'ratio':>6} {'target':>6}")
    missed = []
    for name in names or TARGETS:
        rounds = [[ask(side, name) for side in sides] for _ in range(ROUNDS)]
        cpu, ours = (1e6 * min(times) for times in zip(*rounds, strict=True))
        print(f"{name:14} {cpu:12.2f} {ours:12.2f} {ours / cpu:6.2f} {TARGETS[name]:6.2f}")
        if ours / cpu > TARGETS[name]:
            missed.append(name)
    for side in sides:
        side.communicate()
    print("above target:", ", ".join(missed) or "none")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
