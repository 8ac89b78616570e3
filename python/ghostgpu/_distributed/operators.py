"""The CUDA kernels of the c10d operators, and the groups that they run on."""

import atexit
import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ghostgpu._bindings import bridge, registry
from ghostgpu._distributed import nccl, plans, transfers
from ghostgpu._distributed.groups import Group

_C: Any = torch._C._distributed_c10d
_c10d: Any = torch.distributed.distributed_c10d
_CUDA = torch.device("cuda")

_library: torch.library.Library
_groups: dict[Any, Group] = {}
_coalescing: dict[Any, list[Any]] = {}
_pretending = _was_used = False


def _group_of(process_group: Any) -> Group | None:
    """Return our Group for it, or None if its back end is not one that we serve."""
    global _was_used
    if process_group in _groups:
        return _groups[process_group]
    _was_used = True
    backend, size = process_group._get_backend(_CUDA), process_group.size()
    gloo = getattr(backend, "wrapped_pg", backend)
    is_nccl = nccl.is_nccl(process_group)
    if not isinstance(gloo, _C.ProcessGroupGloo):
        if not _pretending:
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


def _reduce_sparse(group: Group, tensor: torch.Tensor) -> None:
    """Gloo, unlike NCCL, sums sparse tensors."""
    on_host = tensor.cpu()
    if group.gloo:
        group.gloo.allreduce([on_host]).wait()
    tensor.copy_(on_host)


def _run(name: str, original: Any, schema: Any, keys: Any, *arguments: Any) -> Any:
    formals = [formal.name for formal in schema.arguments]
    given = dict(zip(formals, arguments, strict=False))
    process_group = _C.ProcessGroup.unbox(given.pop("process_group"))
    backends = _c10d._world.pg_backend_config.get(process_group, "")
    if name in ("send", "recv_") and "cuda:gloo" in backends:
        raise RuntimeError(
            'Gloo cannot send or receive CUDA tensors. Use the "nccl" back end, or CPU tensors.'
        )
    group = _group_of(process_group)
    if group is None:
        return original.call_boxed(keys, *arguments)
    is_async = given.pop("async_op", True) and name != "barrier"
    operands = [value for formal, value in given.items() if formal not in ("timeout", "config")]
    tensor = next(
        leaf
        for leaf in tree_leaves(operands[:2])
        if isinstance(leaf, torch.Tensor) and leaf.is_cuda
    )
    with registry.unobserved(), torch.no_grad():
        if name == "allreduce_" and tensor.is_sparse and not group.is_nccl:
            _reduce_sparse(group, tensor)
            plan = plans.Plan("all_reduce of a sparse tensor", results=[tensor])
        else:
            plan = getattr(plans.Planner(group.rank, group.size), name)(*operands)
        if group.is_nccl:
            plans.check_for_nccl(plan)
            tensor.new_empty(sum(part.numel() for part in plan.staged))
        work = group.start(f"c10d::{name}", plan, tensor.device.index, is_async)
        if name == "barrier":
            torch.cuda.current_stream(tensor.device).synchronize()
    _coalescing.get(process_group, []).append(_C.Work.unbox(work))
    return work if len(schema.returns) == 1 else (arguments[0], work)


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
    nccl.release(process_group)


def _close_all() -> None:
    for process_group in list(_groups):
        _close(process_group, finish=not hasattr(sys, "last_value"))


def _patch_process_groups() -> None:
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
        _close(self, finish=False)
        original.abort(self)

    def start_coalescing(self: Any, device: Any) -> None:
        if torch.device(device).type != "cuda" or _group_of(self) is None:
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


def _order_ddps_first_weights() -> None:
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


def was_used() -> bool:
    return _was_used


def pretend() -> None:
    """Make this process rank 0 of any group, on PyTorch's fake back end, with no others."""
    global _pretending
    _pretending = True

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


def _serve(name: str, operator: Any) -> None:
    kernel = functools.partial(
        _run, name, torch.library.get_kernel(operator, "CUDA"), operator._schema
    )
    for key in ("CUDA", "SparseCUDA") if name == "allreduce_" else ("CUDA",):
        _library.impl(name, kernel, key, with_keyset=True, allow_override=True)


def patch() -> None:
    global _library
    bridge.offer("await_transfer(int ticket, float? seconds) -> bool", transfers.wait)
    _library = torch.library.Library("c10d", "IMPL")
    for name in plans.OPERATORS:
        with contextlib.suppress(AttributeError):  # not in this release
            _serve(name, getattr(torch.ops.c10d, name).default)
    nccl.patch()
    _patch_process_groups()
    _order_ddps_first_weights()
    atexit.register(_close_all)
