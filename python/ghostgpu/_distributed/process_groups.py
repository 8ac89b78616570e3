"""The Group behind each of PyTorch's process groups, from its first use to its end."""

import atexit
import sys
import weakref
from types import SimpleNamespace
from typing import Any

import torch

from ghostgpu._bindings import registry
from ghostgpu._distributed import nccl, pretending
from ghostgpu._distributed.groups import Group

_C: Any = torch._C._distributed_c10d
_c10d: Any = torch.distributed.distributed_c10d
_CUDA = torch.device("cuda")

_groups: dict[Any, Group] = {}
_coalescing: dict[Any, list[Any]] = {}
_aborted: weakref.WeakSet[Any] = weakref.WeakSet()
_was_used = False


def group_of(process_group: Any) -> Group | None:
    """Return our Group for it, or None if its back end is not one that we serve."""
    global _was_used
    if process_group in _groups:
        return _groups[process_group]
    if process_group in _aborted:
        raise torch.distributed.DistBackendError(
            f"NCCL communicator was aborted on rank {process_group.rank()}."
        )
    _was_used = True
    backend, size = process_group._get_backend(_CUDA), process_group.size()
    gloo = getattr(backend, "wrapped_pg", backend)
    is_nccl = nccl.is_nccl(process_group)
    if not isinstance(gloo, _C.ProcessGroupGloo):
        if not pretending.is_on:
            return None
        gloo = None
    elif not is_nccl:
        # The program's CPU tensors use its own Gloo, in an order of their own.
        store = _C.PrefixStore("ghostgpu", process_group.get_group_store())
        with nccl.output_to_stderr():
            gloo = _C.ProcessGroupGloo(
                store, process_group.rank(), size, timeout=gloo.options._timeout
            )
    ranks = list(_c10d._world.pg_group_ranks.get(process_group, range(size)))
    _groups[process_group] = Group(gloo, process_group.rank(), ranks, is_nccl)
    return _groups[process_group]


def was_used() -> bool:
    return _was_used


def note_work(process_group: Any, work: Any) -> None:
    """Add it to the batch that the group is coalescing, if there is one."""
    _coalescing.get(process_group, []).append(_C.Work.unbox(work))


def is_batching(process_group: Any) -> bool:
    return process_group in _coalescing


class _Coalesced(_C.Work):  # type: ignore[misc]
    def __init__(self, works: list[Any]) -> None:
        super().__init__()
        self._works = works

    def wait(self, *timeout: Any, **named: Any) -> bool:
        return all(work.wait(*timeout, **named) for work in self._works)

    def is_completed(self) -> bool:
        return all(work.is_completed() for work in self._works)


def _close(process_group: Any, finish: bool) -> None:
    if group := _groups.pop(process_group, None):
        group.close(finish)
    nccl.forget(process_group)


def _close_all() -> None:
    for process_group in list(_groups):
        _close(process_group, finish=not hasattr(sys, "last_value"))


def patch() -> None:
    owner = _C.ProcessGroup
    original = SimpleNamespace(
        **{
            name: getattr(owner, name)
            for name in ("shutdown", "abort", "_start_coalescing", "_end_coalescing")
        }
    )

    def shutdown(self: Any) -> None:
        _close(self, finish=True)
        original.shutdown(self)

    def abort(self: Any) -> None:
        if self in _groups and _groups[self].is_nccl:
            _aborted.add(self)
        _close(self, finish=False)
        original.abort(self)

    def start_coalescing(self: Any, device: Any) -> None:
        if torch.device(device).type != "cuda" or group_of(self) is None:
            original._start_coalescing(self, device)
        else:
            _coalescing[self] = []

    def end_coalescing(self: Any, device: Any) -> Any:
        return (
            _Coalesced(_coalescing.pop(self))
            if self in _coalescing
            else original._end_coalescing(self, device)
        )

    registry.patch(
        owner,
        shutdown=shutdown,
        abort=abort,
        _start_coalescing=start_coalescing,
        _end_coalescing=end_coalescing,
    )
    atexit.register(_close_all)
