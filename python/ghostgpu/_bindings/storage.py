"""The methods of storages for which PyTorch names its own CUDA allocator, or has none to name."""

import contextlib
from typing import Any

import torch

from ghostgpu import _core
from ghostgpu._bindings import registry

_Base: Any = torch._C.StorageBase


def bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _new(cls: type, *args: Any, **kwargs: Any) -> Any:
    device = kwargs.get("device")
    if device is None or torch.device(device).type != "cuda":
        return _Base.__new__(cls, *args, **kwargs)
    contents = args[0] if args else kwargs.get("size", kwargs.get("sequence", 0))
    create: Any = torch.empty if isinstance(contents, int) else torch.tensor
    with registry.unobserved():
        return create(contents, dtype=torch.uint8, device=device).untyped_storage()


def _resize(self: torch.UntypedStorage, size: int) -> Any:
    if self.device.type != "cuda":
        return _Base.resize_(self, size)
    with registry.unobserved():
        torch.ops.ghostgpu.resize_storage(bytes_of(self), size)
    return self


def _share(self: torch.UntypedStorage) -> tuple[Any, ...]:
    """Return what torch.multiprocessing sends. Work is over when it returns, so no event is needed."""
    if self.device.type != "cuda":
        raise RuntimeError("_share_cuda_: only available on CUDA")
    handle = _core.share(self.data_ptr(), self.nbytes()) if self.nbytes() else None
    return self.device.index, handle, self.nbytes(), 0, handle, 0, None, False


def _receive(device: int, handle: bytes, size: int, *unused: object) -> Any:
    with registry.unobserved():
        address = _core.receive(device, handle)
        return torch.ops.ghostgpu.adopt_received(address, size, device).untyped_storage()


def _give_back(handle: bytes, offset: int) -> None:
    """Give back a storage that this process has already."""
    device = next(filter(_core.has_context, range(_core.device_count())), 0)
    with contextlib.suppress(RuntimeError):  # the sender has gone, and nobody is counting
        _receive(device, handle, 0)


def patch() -> None:
    registry.patch(
        torch.UntypedStorage,
        __new__=staticmethod(_new),
        resize_=_resize,
        _share_cuda_=_share,
        _new_shared_cuda=staticmethod(_receive),
        _release_ipc_counter_cuda=staticmethod(_give_back),
    )
