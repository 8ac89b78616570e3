"""Waiting for a program that `fit` measures.

A process or thread that has made its steps is stopped. Whoever started it may go on to start others,
or may wait for its answer for ever, as a pool does. Only idleness tells the two apart.
"""

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Callable

import psutil

from ghostgpu._text import say

_HEARTBEAT = 10  # seconds, as are the next two
_LONGEST_IDLENESS = 5
_GRACE = 10
_BUSY = 0.05  # of a core


def _family(pid: int) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        head = psutil.Process(pid)
        return [head, *head.children(recursive=True)]
    return []


def _work_done(pid: int) -> float:
    seconds = 0.0
    for member in _family(pid):
        with contextlib.suppress(psutil.Error):
            seconds += sum(member.cpu_times()[:4])
    return seconds


def _has_ended(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def wait(process: "subprocess.Popen[bytes]", is_any_stopped: Callable[[], bool]) -> int | None:
    """Return the exit status, or None if the program had to be interrupted."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    started, seconds, idle_seconds, work = time.monotonic(), 0, 0, 0.0
    family = []
    try:
        while not _has_ended(process, 1):
            seconds += 1
            if seconds % _HEARTBEAT == 0:
                say(f"still measuring, after {time.monotonic() - started:.0f} s")
            if is_any_stopped():
                earlier, work = work, _work_done(process.pid)
                idle_seconds = idle_seconds + 1 if abs(work - earlier) < _BUSY else 0
            if idle_seconds == _LONGEST_IDLENESS:
                say("interrupting the program, which seems to wait for a worker that was stopped")
                family = _family(process.pid)
                process.send_signal(signal.SIGINT)
                _has_ended(process, _GRACE)
                return None
        return process.returncode
    finally:
        for member in family + (_family(process.pid) if process.poll() is None else []):
            with contextlib.suppress(psutil.Error):
                member.kill()
        process.wait()
