"""The package's exceptions, and the ones that stand for the core's failures."""

import sys

from ghostgpu import _core


class RaceError(RuntimeError):
    """Two operations use the same memory, and nothing orders them."""

    __module__ = "ghostgpu"


class SetupError(RuntimeError):
    """ghostgpu cannot start here. The message says what to do."""

    __module__ = "ghostgpu"


def _make_error(kind: str, code: int, message: str) -> BaseException:
    error: BaseException
    if kind == "accelerator":
        error = sys.modules["torch"].AcceleratorError(message)
        vars(error)["error_code"] = code
    elif kind == "out_of_memory":
        error = sys.modules["torch"].OutOfMemoryError(message)
    elif kind == "peer":
        error = sys.modules["torch"].distributed.DistBackendError(message)
    else:
        plain = {"value": ValueError, "unsupported": NotImplementedError, "race": RaceError}
        error = plain.get(kind, RuntimeError)(message)
    return error


_core.set_error_factory(_make_error)
