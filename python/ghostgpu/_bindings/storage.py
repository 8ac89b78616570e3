"""The methods of storages for which PyTorch names its own CUDA allocator, or has none to name."""

from typing import Any, NoReturn

import torch

from ghostgpu._bindings import registry

_Base: Any = torch._C.StorageBase


def _bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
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
        torch.ops.ghostgpu.resize_storage(_bytes_of(self), size)
    return self


def _refuse_to_share(*args: object) -> NoReturn:
    raise NotImplementedError(
        "ghostgpu cannot share CUDA tensors between processes. Send tensor.cpu() instead."
    )


def patch() -> None:
    registry.patch(
        torch.UntypedStorage,
        __new__=staticmethod(_new),
        resize_=_resize,
        _share_cuda_=_refuse_to_share,
    )
