"""NVTX for a CPU build. As on a card with no profiler attached, its calls only count."""

import itertools
import threading
from types import SimpleNamespace

import torch

from ghostgpu._bindings import registry


def _check(message: object) -> None:
    if not isinstance(message, str):
        raise TypeError(f"an NVTX message must be a str, not {type(message).__name__}")


class _Ranges(threading.local):
    depth = 0

    def push(self, message: str) -> int:
        _check(message)
        self.depth += 1
        return self.depth - 1

    def pop(self) -> int:
        if not self.depth:
            return -1
        self.depth -= 1
        return self.depth


def patch() -> None:
    ranges, numbers = _Ranges(), itertools.count(1)
    calls = SimpleNamespace(
        rangePushA=ranges.push,
        rangePop=ranges.pop,
        rangeStartA=lambda message: next(numbers),
        rangeEnd=lambda number: None,
        markA=_check,
    )
    registry.patch(torch.cuda.nvtx, _nvtx=calls)
