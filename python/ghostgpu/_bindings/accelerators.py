"""A machine with a CUDA card has no other accelerator, so a Mac's MPS and Intel's XPU are hidden.

The bridge does the same for PyTorch's C++.
"""

import torch

from ghostgpu._bindings import registry
from ghostgpu._errors import SetupError


def start(device: str) -> None:
    """Start the device of --compute, which has to happen before it is hidden."""
    try:
        with registry.unobserved():
            torch.ones(1, dtype=torch.float32, device="cpu").to(device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        why = str(error).splitlines()[0].partition(". ")[0]
        raise SetupError(
            f"cannot compute on {device}: {why}. Leave out --compute, and the host does all the work."
        ) from None


def patch() -> None:
    registry.patch(torch._C, _has_mps=False, _has_xpu=False, _mps_is_available=lambda: False)
    # The program may have asked already.
    for question in (torch.backends.mps.is_available, torch.xpu.device_count):
        getattr(question, "cache_clear", lambda: None)()
