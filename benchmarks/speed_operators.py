"""Print where a benchmark's time goes, by operator, on the CPU and on ghostgpu.

usage: speed_operators.py BENCHMARK     one of those in speed.py.
Each time is the least of several steps. Watching costs some microseconds for each call.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from typing import Any

STEPS, SHOWN = 30, 24


def watch(name: str) -> None:
    import speed
    from torch.utils._python_dispatch import TorchDispatchMode

    steps: list[Counter[str]] = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), named: Any = None) -> Any:
            start = time.perf_counter()
            result = op(*args, **named or {})
            steps[-1][op.overloadpacket.__name__] += 1000 * (time.perf_counter() - start)
            return result

    step = speed.warmed_up(name)
    for _ in range(STEPS):
        steps.append(Counter())
        with Watch():
            step()
    print(json.dumps({op: min(each[op] for each in steps) for op in steps[-1]}))


def main(name: str) -> None:
    cpu, ours = (
        Counter(json.loads(subprocess.check_output([sys.executable, *words, name])))
        for words in ([__file__, "cpu"], ["-m", "ghostgpu", "run", __file__, "cuda"])
    )
    print(f"{'':54} {'CPU, ms':>8} {'ghostgpu':>8}")
    for op, _ in (cpu | ours).most_common(SHOWN):
        print(f"{op:54} {cpu[op]:8.2f} {ours[op]:8.2f}")
    print(f"{'all':54} {cpu.total():8.2f} {ours.total():8.2f}")


if __name__ == "__main__":
    (watch if len(sys.argv) > 2 else main)(sys.argv[-1])
