"""Writing a file whole or not at all."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path


def write_whole(path: Path, pieces: Iterable[str]) -> None:
    path = path.resolve()
    # A pipe or a device cannot be replaced, and should not be.
    is_special = path.exists() and not path.is_file()
    partial = path if is_special else path.with_name(f".ghostgpu-{os.urandom(4).hex()}.partial")
    try:
        with open(partial, "w" if is_special else "x", encoding="utf-8", errors="replace") as file:
            file.writelines(pieces)
        if not is_special:
            partial.replace(path)
    except BaseException:
        if not is_special:
            with contextlib.suppress(OSError):
                partial.unlink()
        raise
