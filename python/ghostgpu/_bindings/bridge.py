"""Loading the bridge, and the few calls between it and Python."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ghostgpu._bindings.registry import patch
from ghostgpu._errors import RaceError, SetupError

_library: ctypes.CDLL
_operators: torch.library.Library


def function(name: str, result: Any, *arguments: Any) -> Any:
    # With the GIL held: displacing a kernel written in Python releases its objects.
    return ctypes.PYFUNCTYPE(result, *arguments)((f"ghostgpu_{name}", _library))


def call(name: str, *arguments: bytes) -> None:
    if error := function(name, ctypes.c_char_p, *[ctypes.c_char_p] * len(arguments))(*arguments):
        raise SetupError(f"the bridge failed: {error.decode(errors='replace')}")


def ask(name: str, address: int, *texts: str) -> int:
    """Call a function that takes an object's address, and cannot fail."""
    asked = function(name, ctypes.c_size_t, ctypes.c_void_p, *[ctypes.c_char_p] * len(texts))
    return int(asked(address, *(text.encode(errors="replace") for text in texts)))


def _raise_race(message: str) -> None:
    raise RaceError(message)


def offer(signature: str, kernel: Callable[..., object]) -> None:
    """Define an operator through which the bridge calls Python."""
    _operators.impl(_operators.define(signature), kernel, "CPU")


def load(path: Path) -> ctypes.CDLL:
    global _library, _operators
    try:
        _library = ctypes.CDLL(str(path))
    except OSError as error:
        raise SetupError(
            f"cannot load the bridge: {error}. Delete that file, and it will be built again. If it "
            "still fails, set CXX to a compiler that matches the one that built PyTorch."
        ) from None
    call("install")
    _operators = torch.library.Library("ghostgpu", "FRAGMENT")
    offer("raise_race(str message) -> ()", _raise_race)

    # Python looks an operator up once, after its library has registered all of its kernels.
    look_up = torch._C._jit_get_operation

    def serve_and_look_up(name: str) -> Any:
        if not name.startswith(("aten::", "prim::", "prims::")):
            call("serve", name.encode())
        return look_up(name)

    patch(torch._C, _jit_get_operation=serve_and_look_up)
    return _library
