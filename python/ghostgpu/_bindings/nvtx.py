"""NVTX, which the core's timeline records."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from ghostgpu import _core
from ghostgpu._bindings import registry


def _taking_text(function: Callable[[str], Any]) -> Callable[[str], Any]:
    def call(message: str) -> Any:
        if not isinstance(message, str | bytes):
            raise TypeError(f"an NVTX message must be a str, not {type(message).__name__}")
        return function(message)

    return call


def patch() -> None:
    start = _taking_text(_core.start_range)
    calls = SimpleNamespace(
        markA=_taking_text(_core.mark),
        rangePushA=_taking_text(_core.push_range),
        rangePop=_core.pop_range,
        rangeStartA=start,
        rangeEnd=_core.end_range,
        deviceRangeStart=lambda message, stream: start(message),
        deviceRangeEnd=lambda number, stream: _core.end_range(number),
    )
    registry.patch(torch.cuda.nvtx, _nvtx=calls)
