"""Print each benchmark's time on ghostgpu over its time on plain CPU PyTorch.

usage: speed_ratios.py [BENCHMARK...]

Each time is the best of three alternating rounds. The exit status is 1 if a target is missed.
"""

import json
import subprocess
import sys
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
HOST_HAS_BF16 = CPU_INFO.exists() and "bf16" in CPU_INFO.read_text()
TARGETS = {
    "add_16": 1.1,
    "chain_16": 1.0,
    "add_16m": 0.5,
    "randn_4m": 0.5,
    "dropout_4m": 0.3,
    "mlp_step": 1.0,
    "convnet_step": 1.05,
    "gpt_step": 1.0,
    "gpt_step_bf16": 1.0 if HOST_HAS_BF16 else 0.06,
}


def main(names: list[str]) -> bool:
    speed = str(Path(__file__).with_name("speed.py"))
    commands = [
        [sys.executable, speed, "cpu", *names],
        [sys.executable, "-m", "ghostgpu", "run", speed, "cuda", *names],
    ]
    rounds = [[json.loads(subprocess.check_output(c)) for c in commands] for _ in range(3)]
    print(f"{'':14} {'CPU, µs':>12} {'ghostgpu, µs':>12} {'ratio':>6} {'target':>6}")
    missed = []
    for name in rounds[0][0]:
        cpu, ours = (1e6 * min(times[side][name] for times in rounds) for side in (0, 1))
        print(f"{name:14} {cpu:12.2f} {ours:12.2f} {ours / cpu:6.2f} {TARGETS[name]:6.2f}")
        if ours / cpu > TARGETS[name]:
            missed.append(name)
    print("above target:", ", ".join(missed) or "none")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
