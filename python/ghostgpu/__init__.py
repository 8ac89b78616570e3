"""CUDA devices for PyTorch on machines that have none."""

from ghostgpu._activation import enable
from ghostgpu._errors import RaceError, SetupError

__all__ = ["RaceError", "SetupError", "enable"]
