"""Every test runs on two A100s, and fails on any stream race."""

import ghostgpu
import pytest

ghostgpu.enable("2xa100", races="error")


@pytest.fixture(autouse=True)
def _end_with_idle_devices():
    """A race of the host's is raised by the next synchronisation, which should be its own test's."""
    yield
    import torch

    if torch.cuda.is_initialized():
        for device in range(torch.cuda.device_count()):
            if torch._C._cuda_hasPrimaryContext(device):
                torch.cuda.synchronize(device)
