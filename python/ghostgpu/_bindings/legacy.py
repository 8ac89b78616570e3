"""torch.cuda.FloatTensor and its kin, which a CPU build of PyTorch refuses to call."""

from typing import Any

import torch

from ghostgpu._bindings import registry


class _TensorType(type):
    dtype: torch.dtype

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch.Tensor) and instance.type() == cls.__name__

    def __call__(cls, *args: Any, **kwargs: Any) -> torch.Tensor:
        return torch.empty(0, dtype=cls.dtype, device="cuda").new(*args, **kwargs)

    def __repr__(cls) -> str:
        return f"<class '{cls.__name__}'>"


def patch() -> None:
    for name, old in list(vars(torch.cuda).items()):
        if type(old) is type(torch.FloatTensor):
            # Tensor.type() reads a class's name, and wants the whole of it there.
            members = {
                "dtype": old.dtype,
                "layout": torch.strided,
                "is_cuda": True,
                "is_sparse": False,
            }
            new = _TensorType(f"torch.cuda.{name}", (), members)
            setattr(torch.cuda, name, new)
    set_type = torch._C._set_default_tensor_type
    on_cuda = False

    def set_default_tensor_type(chosen: Any) -> None:
        nonlocal on_cuda
        ours = isinstance(chosen, _TensorType)
        if ours:
            torch.set_default_dtype(chosen.dtype)
        else:
            set_type(chosen)
        if ours != on_cuda:
            torch.set_default_device("cuda" if ours else None)
        on_cuda = ours

    registry.patch(torch._C, _set_default_tensor_type=set_default_tensor_type)
