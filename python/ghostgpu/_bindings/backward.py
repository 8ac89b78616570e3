"""Autograd's threads: starting them, doing without them, and letting them finish."""

import atexit
import contextlib
import ctypes
import functools
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ghostgpu._bindings import bridge, registry
from ghostgpu._bindings.registry import unobserved

_has_saving_hooks = False


def _run_empty(action: Callable[[], None] = lambda: None) -> None:
    """Have the first device's backward thread do that."""
    with unobserved(), torch.inference_mode(False), torch.enable_grad():
        leaf = torch.empty(0, device="cuda:0", requires_grad=True)
        leaf.register_hook(lambda _: action())
        with torch.autograd.set_multithreading_enabled(True):
            torch.autograd.Variable._execution_engine.run_backward(
                (leaf,), (leaf.detach(),), False, False, (), True, True
            )


def _restart_if_needed() -> None:
    """Autograd counts the devices at the first backward, which may have come before they existed."""
    try:
        _run_empty()
    except RuntimeError:
        bridge.call("start_autograd_threads")


@functools.cache
def _borrow_handle() -> None:
    _run_empty(bridge.function("lend_handle", None))


def _let_threads_finish() -> None:
    """They drop Python objects after backward() has returned, and abort if Python has gone.

    A card's host has cores to spare, so there they are always in time.
    """
    deadline, idle_looks = time.monotonic() + 1, 0
    while torch.cuda.is_initialized() and idle_looks < 2 and time.monotonic() < deadline:
        time.sleep(0.002)
        with contextlib.suppress(OSError):  # a thread has ended
            states = [path.read_bytes() for path in Path("/proc/self/task").glob("*/stat")]
            is_busy = any(re.search(rb"\(pt_autograd_\d+\) [^S]", state) for state in states)
            idle_looks = 0 if is_busy else idle_looks + 1


def patch() -> None:
    engine = torch.autograd._engine_run_backward  # type: ignore[attr-defined]
    register = torch._C._autograd.SavedTensor.register_hooks  # type: ignore[attr-defined]
    begin = bridge.function("begin_backward", ctypes.c_bool, ctypes.c_void_p)
    end = bridge.function("end_backward", None)

    def register_hooks(*arguments: Any, **named: Any) -> None:
        global _has_saving_hooks
        _has_saving_hooks = True
        register(*arguments, **named)

    @functools.wraps(engine)
    def run_backward(outputs: Any, *arguments: Any, **named: Any) -> Any:
        stays = (
            len(outputs) == 1
            and type(outputs[0]) is torch.Tensor
            and arguments
            and type(arguments[0][0]) is torch.Tensor
            and not _has_saving_hooks
            and threading.current_thread() is threading.main_thread()
            and begin(outputs[0]._cdata)
        )
        try:
            if stays:
                _borrow_handle()
            return engine(outputs, *arguments, **named)
        finally:
            if stays:
                end()

    registry.patch(torch.autograd, _engine_run_backward=run_backward)
    registry.patch(torch._C._autograd.SavedTensor, register_hooks=register_hooks)
    atexit.register(_let_threads_finish)
    if not getattr(torch.__spec__, "_initializing", False):
        torch.cuda._lazy_call(_restart_if_needed)
