"""Text for people."""

import sys
import time


def say(message: str) -> None:
    """Speak on standard error, since standard output is the program's."""
    print(f"ghostgpu: {message}", file=sys.stderr, flush=True)


class Progress:
    """Shows that a wait goes on: in one line on a terminal, and now and then in a log."""

    _LOG_SECONDS = 10

    def __init__(self) -> None:
        self._started = self._said = time.monotonic()
        self._width = 0

    def show(self, state: str) -> None:
        now = time.monotonic()
        message = f"{now - self._started:.0f} s, {state}"
        if sys.stderr and sys.stderr.isatty():
            self._overwrite(f"ghostgpu: {message}")
        elif now - self._said >= self._LOG_SECONDS:
            self._said = now
            say(message)

    def close(self) -> None:
        if self._width:
            self._overwrite("")

    def _overwrite(self, line: str) -> None:
        print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
        self._width = len(line)


def printable(text: str) -> str:
    """Return the text with what a terminal would act on spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def size(count: int) -> str:
    return f"{count / 2**30:.2f} GiB" if abs(count) >= 2**30 else f"{count / 2**20:.1f} MiB"


def how_ended(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
