"""A machine with a CUDA card has no other accelerator, so a Mac's MPS and Intel's XPU are hidden.

The bridge does the same for PyTorch's C++.
"""

import torch

from ghostgpu._bindings import registry


def patch() -> None:
    registry.patch(torch._C, _has_mps=False, _has_xpu=False, _mps_is_available=lambda: False)
    # The program may have asked already.
    for question in (torch.backends.mps.is_available, torch.xpu.device_count):
        getattr(question, "cache_clear", lambda: None)()
