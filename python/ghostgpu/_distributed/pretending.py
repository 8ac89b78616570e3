"""For `fit`: this process is rank 0 of any group, on PyTorch's fake back end, with no others."""

import importlib
import os
from collections.abc import Iterator
from typing import Any

import torch

from ghostgpu._bindings import registry

_C: Any = torch._C._distributed_c10d
_c10d: Any = torch.distributed.distributed_c10d

is_on = False


def start() -> None:
    global is_on
    is_on = True

    create = _c10d._new_process_group_helper

    def create_fake(
        size: int, rank: int, ranks: list[int], backend: str, *arguments: Any, **named: Any
    ) -> Any:
        importlib.import_module("torch.testing._internal.distributed.fake_pg")
        named |= {"backend_options": None, "device_id": None}
        group, store = create(size, rank, ranks, "fake", *arguments, **named)
        if group in _c10d._world.pg_map:
            _c10d._world.pg_map[group] = backend, store
            _c10d._world.pg_backend_config[group] = str(_c10d.BackendConfig(backend))
        return group, store

    def rendezvous(url: str, rank: int = -1, world_size: int = -1, **named: Any) -> Iterator[Any]:
        yield (
            _C.HashStore(),
            max(rank, 0),
            world_size if world_size > 0 else int(os.environ.get("WORLD_SIZE", 1)),
        )

    registry.patch(_c10d, _new_process_group_helper=create_fake, rendezvous=rendezvous)
