"""The "nccl" back end: Gloo under NCCL's name, for CUDA tensors only."""

import contextlib
import datetime
import os
import weakref
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch

from ghostgpu._bindings import registry

_C: Any = torch._C._distributed_c10d
_c10d: Any = torch.distributed.distributed_c10d
_CUDA = torch.device("cuda")
_TIMEOUT = datetime.timedelta(minutes=10)

# Since 2.15 a group is bound to one card when it is made. Only 2.15 can still do without.
BINDS_GROUPS = hasattr(_c10d, "_nccl2_device") and registry.TORCH_VERSION >= 215
BINDS_GROUPS &= registry.TORCH_VERSION > 215 or os.environ.get("TORCH_DIST_USE_NCCL2") != "0"

_backends: list[object] = []  # a Python subclass lasts only as long as Python refers to it
_splits: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def output_to_stderr() -> Iterator[None]:
    """Some releases of Gloo announce their connections on standard output, as NCCL does not."""
    try:
        saved = os.dup(1)
    except OSError:
        yield
        return
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


class ProcessGroupNCCL(_C.ProcessGroupGloo):  # type: ignore[misc]
    supports_coalescing = True

    class NCCLConfig(SimpleNamespace):
        """Settings for tuning, which change nothing here."""

    class Options(SimpleNamespace):
        def __init__(self, is_high_priority_stream: bool = False) -> None:
            super().__init__(
                is_high_priority_stream=is_high_priority_stream,
                config=ProcessGroupNCCL.NCCLConfig(),
                backend="nccl",
                global_ranks_in_group=[],
                group_name="",
                _timeout=_TIMEOUT,
            )

    def __init__(
        self, store: Any, rank: int, size: int, options: Any = None, device: object = None
    ) -> None:
        timeout = (
            options
            if isinstance(options, datetime.timedelta)
            else getattr(options, "_timeout", _TIMEOUT)
        )
        with output_to_stderr():
            super().__init__(store, rank, size, timeout=timeout)
        super().options.global_ranks_in_group = getattr(options, "global_ranks_in_group", [])
        self._options = options if isinstance(options, self.Options) else self.Options()
        _backends.append(self)

    @property
    def options(self) -> Options:
        return self._options

    def name(self) -> str:
        return "nccl"

    _get_backend_name = name


def _create_backend(given: Any, options: Any) -> ProcessGroupNCCL:
    if BINDS_GROUPS:
        _c10d._nccl2_device(given)
    options = options or ProcessGroupNCCL.Options()
    options._timeout, options.global_ranks_in_group = given.timeout, given.global_ranks_in_group
    return ProcessGroupNCCL(given.store, given.group_rank, given.group_size, options)


def is_nccl(process_group: Any) -> bool:
    if process_group in _c10d._world.pg_backend_config:
        return "cuda:nccl" in _c10d._world.pg_backend_config[process_group]
    return _CUDA in process_group._device_types and process_group._get_backend(_CUDA) in _backends


def check_device(process_group: Any, used: torch.device) -> None:
    bound = process_group.bound_device_id
    if bound is None or bound.type != "cuda" or bound == used:
        return
    if BINDS_GROUPS:
        raise RuntimeError(
            f"ProcessGroupNCCL is bound to device {bound} but an operation was issued on {used}\n"
            "ghostgpu: a group takes its card from device_id, or else from the rank, and not "
            "from torch.cuda.set_device()"
        )
    raise torch.distributed.DistBackendError(
        "Attempt to perform collective on tensor not on device passed to init_process_group"
    )


def _split(
    parent: Any,
    ranks: list[int],
    timeout: datetime.timedelta | None = None,
    opts: object = None,
    group_name: str | None = None,
    group_desc: str | None = None,
    device_types: list[torch.device] | None = None,
) -> Any:
    """Connect the ranks afresh. Gloo's own split meets under the name, on which they may differ."""
    _splits[parent] = count = _splits.get(parent, 0) + 1
    if parent.rank() not in ranks:
        return None
    name, kinds = group_name or f"{parent.group_name}:split:{ranks}", _C.ProcessGroup.BackendType
    store = _C.PrefixStore(f"split/{count}/{ranks}/", parent.get_group_store())
    place = ranks.index(parent.rank()), len(ranks)
    group = _C.ProcessGroup(store, *place)
    group._set_default_backend(kinds.NCCL)
    for device in sorted(device_types or parent._device_types, key=str):
        kind, create = (
            (kinds.NCCL, ProcessGroupNCCL) if device == _CUDA else (kinds.GLOO, _C.ProcessGroupGloo)
        )
        group._register_backend(
            device, kind, create(_C.PrefixStore(f"{device}/", store), *place, timeout or _TIMEOUT)
        )
    group._set_group_name(name)
    group._set_group_desc(group_desc or f"{parent.group_desc}:split")
    return group


def forget(process_group: Any) -> None:
    with contextlib.suppress(RuntimeError, ValueError):  # it has none of ours
        _backends.remove(process_group._get_backend(_CUDA))


def patch() -> None:
    gloo_split = _C.ProcessGroup.split_group

    def split_group(self: Any, *arguments: Any, **named: Any) -> Any:
        return (_split if is_nccl(self) else gloo_split)(self, *arguments, **named)

    registry.patch(_C.ProcessGroup, split_group=split_group)
    for module in (_C, _c10d, torch.distributed):
        registry.provide(module, ProcessGroupNCCL=ProcessGroupNCCL)
    registry.patch(_c10d, _NCCL_AVAILABLE=True, default_pg_nccl_timeout=_TIMEOUT)
    registry.patch(torch.distributed.constants, default_pg_nccl_timeout=_TIMEOUT)
    registry.provide(_c10d, _NCCL_LEGACY_AVAILABLE=False)
    registry.provide(_C.ProcessGroupGloo, perform_nocolor_split=lambda self, device: None)
    if hasattr(_c10d.Backend, "_ensure_backend_registered"):
        for name in ("nccl", "nccl2", "nccl-lazy"):
            _c10d.Backend.register_backend(
                name,
                _create_backend,
                extended_api=True,
                devices=["cuda"],
                _backend_type=_C.ProcessGroup.BackendType.NCCL,
            )
