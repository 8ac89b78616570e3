"""The CUDA kernels of the c10d operators."""

import contextlib
import functools
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ghostgpu._bindings import bridge, registry
from ghostgpu._distributed import ddp, nccl, plans, process_groups, transfers
from ghostgpu._distributed.groups import Group

_C: Any = torch._C._distributed_c10d
_c10d: Any = torch.distributed.distributed_c10d

_library: torch.library.Library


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
    group = process_groups.group_of(process_group)
    if group is None:
        return original.call_boxed(keys, *arguments)
    is_async = given.pop("async_op", True) and name != "barrier"
    operands = [value for formal, value in given.items() if formal not in ("timeout", "config")]
    tensor = next(
        leaf
        for leaf in tree_leaves(operands[:2])
        if isinstance(leaf, torch.Tensor) and leaf.is_cuda
    )
    device = tensor.device.index
    if group.is_nccl and name == "barrier":
        bound = process_group.bound_device_id
        device = bound.index if bound else next(iter(operands[1]), group.usual_device())
    elif group.is_nccl:
        nccl.check_device(process_group, tensor.device)
    with registry.unobserved(), torch.no_grad():
        if name == "allreduce_" and tensor.is_sparse and not group.is_nccl:
            _reduce_sparse(group, tensor)
            plan = plans.Plan("all_reduce of a sparse tensor", results=[tensor])
        else:
            plan = getattr(plans.Planner(group.rank, group.size), name)(*operands)
        if group.is_nccl:
            plans.check_for_nccl(plan, nccl.BINDS_GROUPS)
            tensor.new_empty(sum(part.numel() for part in plan.staged))
        is_batched = process_groups.is_batching(process_group)
        work = group.start(f"c10d::{name}", plan, device, is_async, is_batched)
        if name == "barrier":
            torch.cuda.current_stream(device).synchronize()
    process_groups.note_work(process_group, work)
    return work if len(schema.returns) == 1 else (arguments[0], work)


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
    process_groups.patch()
    ddp.patch()
