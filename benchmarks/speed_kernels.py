"""Print the time of the core's kernels over that of PyTorch's on the generic path, by size.

usage: speed_kernels.py [PATTERN]

Below 1 the core wins. The limits in src/torch/operators/limits.c come from this table.
"""

import json
import os
import re
import subprocess
import sys
import timeit

SIDES = (4, 16, 64, 256, 1024)
# The names are side-by-side matrices of float32, float64, bfloat16, int32, int64 and bool.
EXPRESSIONS = (
    *("f + f", "f + f[0]", "f + f.T", "f * 2", "f > 0", "f.clamp(0, 1)", "f.lerp(f, 0.1)"),
    *("f.sqrt()", "f.exp()", "f.log()", "f.tanh()", "f.sigmoid()", "f.erf()", "F.gelu(f)"),
    *("F.silu(f)", "aten.gelu_backward(f, f)", "f.sin()", "f.log1p()", "f ** 1.7"),
    *("f.where(b, f)", "d + d", "d.exp()", "h + h", "h.exp()", "i + i", "l + l", "l == l", "b & b"),
    *("f.clone()", "f.T.contiguous()", "f.bfloat16()", "f.half()", "h.float()", "f.long()"),
    *("f.fill_(0.5)", "torch.cat([f, f], 1)", "torch.arange(f.numel(), device='cuda')"),
    *("f.sum()", "f.sum(0)", "f.sum(1)", "h.sum()", "l.sum()", "b.sum()", "f.prod(1)", "f.max()"),
    *("f.amax(1)", "f.argmax(1)", "f.argmax(0)", "f.max(1)", "f.norm()", "f.var(1)"),
    *("f.gather(1, l)", "f.index_select(0, l[0])", "f.scatter(1, l, f)"),
    *("f @ f", "h @ h", "f.view(-1, 4, 4) @ f.view(-1, 4, 4)"),
)


def measure(expressions: list[str]) -> dict[str, list[float]]:
    import torch

    times: dict[str, list[float]] = {expression: [] for expression in expressions}
    for side in SIDES:
        f = torch.rand(side, side, device="cuda") + 0.5
        index = torch.randint(side, (side, side), device="cuda")
        names = {"f": f, "d": f.double(), "h": f.bfloat16(), "i": index.int(), "l": index}
        names |= {"b": f > 1, "torch": torch, "F": torch.nn.functional, "aten": torch.ops.aten}
        calls = max(1, 800 // side // 4)
        for expression, found in times.items():
            found.append(min(timeit.repeat(expression, number=calls, repeat=7, globals=names)))
    return times


def main(pattern: str = "") -> None:
    expressions = [expression for expression in EXPRESSIONS if re.search(pattern, expression)]
    if "GHOSTGPU_KERNELS" in os.environ:
        print(json.dumps(measure(expressions)))
        return
    command = [sys.executable, "-m", "ghostgpu", "run", __file__, pattern]
    rounds = [
        [
            json.loads(
                subprocess.check_output(command, env=os.environ | {"GHOSTGPU_KERNELS": name})
            )
            for name in ("core", "cpu")
        ]
        for _ in range(2)
    ]
    print(f"{'items':40}", *(f"{side**2:8}" for side in SIDES))
    for expression in expressions:
        core, cpu = (map(min, *(times[k][expression] for times in rounds)) for k in (0, 1))
        print(f"{expression:40}", *(f"{a / b:8.2f}" for a, b in zip(core, cpu, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
