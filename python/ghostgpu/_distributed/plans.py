"""What each c10d operator moves and reduces, as one rank sees it, and what NCCL demands of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
# NCCL has no name for these. It moves the second kind as bytes, and cannot reduce them.
_UNKNOWN = {torch.int16: "Short", torch.float8_e8m0fnu: "Float8_e8m0fnu"}
_UNKNOWN |= {getattr(torch, f"uint{bits}"): f"UInt{bits}" for bits in (16, 32, 64)}
_OPAQUE = {torch.float8_e4m3fnuz: 8, torch.float8_e5m2fnuz: 8, torch.float4_e2m1fn_x2: 4}
_LIKE = {
    **dict.fromkeys(("reduce_scatter", "gather", "scatter"), "all_gather"),
    **{"reduce": "broadcast", "barrier": "all_reduce", "recv": "send"},
}


class Reduction(NamedTuple):
    """The inputs, end to end, are reduced over the ranks. The output is the part from `start`."""

    inputs: list[Tensor]
    output: Tensor | None
    start: int = 0


@dataclass
class Plan:
    call: str  # in words, which must be the same on every rank
    sends: list[tuple[int, Tensor]] = field(default_factory=list)
    receives: list[tuple[int, Tensor]] = field(default_factory=list)
    reductions: list[Reduction] = field(default_factory=list)
    op: str = "SUM"
    factor: Any = None
    results: list[Tensor] | None = None  # for a future, if they are not simply what is written
    staged: Sequence[Tensor] = ()  # NCCL copies these through one buffer, so they need not be dense

    def reads(self) -> list[Tensor]:
        return [t for _, t in self.sends] + [t for part in self.reductions for t in part.inputs]

    def writes(self) -> list[Tensor]:
        reduced = [part.output for part in self.reductions if part.output is not None]
        return [t for _, t in self.receives] + reduced

    def load(self) -> tuple[str, int]:
        """Return the collective of the card's clock that it is most like, and its whole bytes."""
        name = self.call.partition("(")[0].split()[0]
        reduced = sum(tensor.nbytes for part in self.reductions for tensor in part.inputs)
        sent, received = ([t.nbytes for _, t in moves] for moves in (self.sends, self.receives))
        if name == "broadcast":
            return name, max(sent + received)
        return _LIKE.get(name, name), max(reduced, sum(sent), sum(received))

    def mapped(self, convert: Callable[[Tensor], Tensor]) -> "Plan":
        return Plan(
            self.call,
            [(peer, convert(tensor)) for peer, tensor in self.sends],
            [(peer, convert(tensor)) for peer, tensor in self.receives],
            [
                Reduction(
                    list(map(convert, inputs)), None if output is None else convert(output), start
                )
                for inputs, output, start in self.reductions
            ],
            self.op,
            convert(self.factor)
            if isinstance(self.factor, Tensor) and self.factor.is_cuda
            else self.factor,
        )


def _amount(tensors: Sequence[Tensor]) -> str:
    counts = "+".join(str(tensor.numel()) for tensor in tensors[:8]) + "+..." * (len(tensors) > 8)
    total = f" ({sum(tensor.numel() for tensor in tensors)} in all)" * (len(tensors) > 8)
    return f"{counts}{total} {str(tensors[0].dtype).removeprefix('torch.')}"


def _only(tensors: Sequence[Any]) -> Any:
    if len(tensors) != 1:
        raise RuntimeError("Expecting one tensor only but got multiple")
    return tensors[0]


def _shares(tensor: Tensor, count: int) -> Sequence[Tensor]:
    if not tensor.is_contiguous():
        raise ValueError("Tensors must be contiguous")
    return tensor.view(-1).tensor_split(count)


def _in_memory_order(tensor: Tensor) -> Tensor:
    """NCCL sends a dense tensor's memory as it lies, whatever its strides."""
    if tensor.layout != torch.strided:
        return tensor
    ordered = tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
    if not ordered.is_contiguous():
        raise ValueError("Tensors must be non-overlapping and dense")
    return ordered


def _same_type(output: Tensor, given: Tensor) -> None:
    if output.dtype != given.dtype:
        raise TypeError("output tensor must have the same type as input tensor")


class Planner:
    """Each method takes the arguments of the operator of its name that come before `async_op`."""

    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size = rank, size

    def _to_all(self, tensor: Tensor) -> list[tuple[int, Tensor]]:
        return [(peer, tensor) for peer in range(self.size)]

    def _each(self, tensors: Sequence[Tensor]) -> list[tuple[int, Tensor]]:
        if len(tensors) != self.size:
            raise ValueError(
                f"Expected a list of {self.size} tensors, one for each rank, but got {len(tensors)}"
            )
        return list(enumerate(tensors))

    def _root(self, root: int) -> int:
        if not 0 <= root < self.size:
            raise ValueError(f"invalid root rank: {root}")
        return root

    def _reducing(self, name: str, boxed: Any, parts: list[Reduction], suffix: str = "") -> Plan:
        number, real, tensor = torch.ops.ghostgpu.read_reduction(boxed)
        kind = torch.distributed.ReduceOp.RedOpType(number).name
        factor = None if kind != "PREMUL_SUM" else real if tensor is None else tensor
        amount = _amount([tensor for part in parts for tensor in part.inputs])
        return Plan(f"{name}({kind}) of {amount}{suffix}", reductions=parts, op=kind, factor=factor)

    def allreduce_(self, tensors: list[Tensor], op: Any, sparse_indices: object) -> Plan:
        return self.allreduce_coalesced_([_only(tensors)], op)

    def allreduce_coalesced_(self, tensors: list[Tensor], op: Any) -> Plan:
        return self._reducing("all_reduce", op, [Reduction([t], t) for t in tensors])

    def reduce_(self, tensors: list[Tensor], op: Any, root: int, root_tensor: int) -> Plan:
        part = Reduction(tensors, _only(tensors) if self.rank == self._root(root) else None)
        plan = self._reducing("reduce", op, [part], f" to group rank {root}")
        plan.results = tensors
        return plan

    def reduce_scatter_(self, outputs: list[Tensor], inputs: list[list[Tensor]], op: Any) -> Plan:
        output, given = _only(outputs), [tensor for _, tensor in self._each(_only(inputs))]
        _same_type(output, given[0])
        if output.numel() != given[self.rank].numel():
            raise ValueError("the output must be the same size as this rank's input")
        start = sum(tensor.numel() for tensor in given[: self.rank])
        plan = self._reducing("reduce_scatter", op, [Reduction(given, output, start)])
        plan.staged = given
        return plan

    def _reduce_scatter_base_(self, output: Tensor, given: Tensor, op: Any) -> Plan:
        return self.reduce_scatter_tensor_coalesced_([output], [given], op)

    def reduce_scatter_tensor_coalesced_(
        self, outputs: list[Tensor], inputs: list[Tensor], op: Any
    ) -> Plan:
        parts = []
        for output, given in zip(outputs, inputs, strict=True):
            _same_type(output, given)
            if given.numel() != output.numel() * self.size:
                raise ValueError(
                    "input tensor must be the same size as output size times world size"
                )
            parts.append(Reduction([given], output, self.rank * output.numel()))
        return self._reducing("reduce_scatter", op, parts)

    def broadcast_(self, tensors: list[Tensor], root: int, root_tensor: int) -> Plan:
        tensor = _only(tensors)
        plan = Plan(f"broadcast of {tensor.nbytes} bytes from group rank {root}", results=tensors)
        if self.rank == self._root(root):
            plan.sends = self._to_all(tensor)
        else:
            plan.receives = [(root, tensor)]
        return plan

    def allgather_(self, outputs: list[list[Tensor]], inputs: list[Tensor]) -> Plan:
        plan = self.allgather_coalesced_([[output] for output in _only(outputs)], [_only(inputs)])
        plan.staged = outputs[0]
        return plan

    def allgather_coalesced_(self, outputs: list[list[Tensor]], inputs: list[Tensor]) -> Plan:
        plan = Plan("all_gather")
        for given, row in zip(inputs, zip(*outputs, strict=True), strict=True):
            plan.sends += self._to_all(given)
            plan.receives += self._each(row)
        return plan

    def _allgather_base_(self, output: Tensor, given: Tensor) -> Plan:
        return self.allgather_into_tensor_coalesced_([output], [given])

    def allgather_into_tensor_coalesced_(self, outputs: list[Tensor], inputs: list[Tensor]) -> Plan:
        plan = Plan("all_gather", results=outputs)
        for output, given in zip(outputs, inputs, strict=True):
            _same_type(output, given)
            if output.numel() != given.numel() * self.size:
                raise ValueError(
                    "output tensor size must be equal to world_size times input tensor size"
                )
            plan.sends += self._to_all(given)
            plan.receives += self._each(_shares(output, self.size))
        return plan

    def gather_(self, outputs: list[list[Tensor]], inputs: list[Tensor], root: int) -> Plan:
        receives = self._each(_only(outputs)) if self.rank == self._root(root) else []
        return Plan(f"gather to group rank {root}", [(root, _only(inputs))], receives)

    def gather_into_tensor_(self, output: Tensor, given: Tensor, root: int) -> Plan:
        return self.gather_([list(_shares(output, self.size))], [given], root)

    def scatter_(self, outputs: list[Tensor], inputs: list[list[Tensor]], root: int) -> Plan:
        sends = self._each(_only(inputs)) if self.rank == self._root(root) else []
        return Plan(f"scatter from group rank {root}", sends, [(root, _only(outputs))])

    def alltoall_(self, outputs: list[Tensor], inputs: list[Tensor]) -> Plan:
        return Plan("all_to_all", self._each(inputs), self._each(outputs))

    def alltoall_base_(
        self, output: Tensor, given: Tensor, output_sizes: list[int], input_sizes: list[int]
    ) -> Plan:
        def split(tensor: Tensor, sizes: list[int]) -> list[Tensor]:
            if not sizes and len(tensor) % self.size:
                raise RuntimeError("Tensor's dim 0 does not divide equally across group size")
            if sizes and sum(sizes) != len(tensor):
                raise RuntimeError("Split sizes doesn't match total dim 0 size")
            return list(tensor.split(sizes) if sizes else tensor.tensor_split(self.size))

        plan = self.alltoall_(split(output, output_sizes), split(given, input_sizes))
        plan.results = [output]
        return plan

    def barrier(self, tensor: Tensor, device_ids: list[int]) -> Plan:
        return Plan("barrier")

    def send(self, tensors: list[Tensor], peer: int, tag: int) -> Plan:
        return Plan("send", sends=[(self._root(peer), _in_memory_order(_only(tensors)))])

    def recv_(self, tensors: list[Tensor], peer: int, tag: int) -> Plan:
        return Plan(
            "recv", receives=[(self._root(peer), _in_memory_order(_only(tensors)))], results=tensors
        )

    def recv_any_source_(self, tensors: list[Tensor], tag: int) -> Plan:
        raise NotImplementedError("ProcessGroupNCCL does not support recvAnysource")


def check_for_nccl(plan: Plan, is_rewritten: bool) -> None:
    """PyTorch 2.15 has rewritten its back end, with other words for some of these."""
    tensors = plan.reads() + plan.writes()
    staged = set(map(id, plan.staged))
    for tensor in tensors:
        if not tensor.is_cuda or tensor.layout != torch.strided:
            raise ValueError("Tensors must be CUDA and dense")
        if tensor.device != tensors[0].device:
            raise ValueError("Tensors must be on the same device")
        if id(tensor) not in staged and not (
            tensor.is_contiguous()
            or tensor.is_contiguous(memory_format=torch._prims_common.suggest_memory_format(tensor))
        ):
            raise ValueError("Tensors must be contiguous")
        if (name := _UNKNOWN.get(tensor.dtype)) and is_rewritten:
            raise RuntimeError("Unsupported tensor data type for NCCL")
        if name:
            raise TypeError(
                f"Input tensor data type is not supported for NCCL process group: {name}"
            )
    if not plan.reductions:
        return
    dtype = tensors[0].dtype
    if plan.op in ("BAND", "BOR", "BXOR"):
        raise ValueError(f"Cannot use ReduceOp.{plan.op} with NCCL")
    if plan.op == "AVG" and dtype == torch.bool:
        raise TypeError("Cannot use ReduceOp.AVG with boolean inputs")
    if dtype in _OPAQUE:
        raise RuntimeError(f"Unsupported Float{_OPAQUE[dtype]} type for NCCL reduction")
    if plan.op == "PREMUL_SUM" and (not dtype.is_floating_point or dtype in _FLOAT8):
        raise TypeError("PreMulSum Data type must be half, float, bfloat16 or double")
    if dtype in _FLOAT8 and torch.cuda.get_device_capability(tensors[0].device) < (9, 0):
        raise RuntimeError("Unsupported Float8 type for NCCL reduction")


OPERATORS = [name for name in vars(Planner) if name.endswith("_") and not name.endswith("__")]
OPERATORS += ["barrier", "send"]
