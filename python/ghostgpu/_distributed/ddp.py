"""DistributedDataParallel."""

from typing import Any

import torch

from ghostgpu._bindings import registry


def patch() -> None:
    """PyTorch's manual builds DDP on a side stream, and waits for nothing. So does Lightning."""
    module: Any = torch.nn.parallel.distributed
    broadcast = module._sync_module_states

    def broadcast_and_wait(*arguments: Any, **named: Any) -> None:
        broadcast(*arguments, **named)
        if (
            torch.cuda.is_initialized()
            and torch.cuda.current_stream() != torch.cuda.default_stream()
        ):
            torch.cuda.current_stream().synchronize()

    registry.patch(module, _sync_module_states=broadcast_and_wait)
