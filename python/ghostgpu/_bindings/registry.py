"""The names that go into torch._C."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch

T = TypeVar("T")

BINDINGS: dict[str, Any] = {}
RELEASE = int("{}{:0>2}".format(*torch.__version__.split(".")[:2]))  # 2.10 is 210


def binds(*names: str) -> Callable[[T], T]:
    """Make a function or class torch._C.NAME. torch._dynamo hashes all of those."""

    def register(binding: T) -> T:
        BINDINGS.update(dict.fromkeys(names, binding))
        return binding

    return register


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Keep our own use of PyTorch away from the program's modes."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        yield


def patch(owner: object, **attributes: object) -> None:
    """Replace attributes that PyTorch computed while it was being imported."""
    for name, value in attributes.items():
        setattr(owner, name, value)
