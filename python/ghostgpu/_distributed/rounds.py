"""Carrying out a plan with the other ranks of a group, and saying what is wrong when that fails.

Before anything moves, the ranks tell each other what they are calling. Gloo would hang or abort on
calls that differ, as NCCL does.
"""

import contextlib
import datetime
import json
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ghostgpu import _core
from ghostgpu._distributed.plans import Plan, Reduction
from ghostgpu._distributed.transfers import is_skipped

_NOTE_SIZE = 1024
# Gloo's tags. A send and a collective may be under way at once.
_COLLECTIVE, _POINT_TO_POINT, _UNUSED = 1 << 20, 2 << 20, 3 << 20


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1).contiguous().view(torch.uint8)


@contextlib.contextmanager
def _packed(tensor: Tensor) -> Iterator[Tensor]:
    """Give a contiguous tensor whose items end up in this one."""
    packed = tensor.contiguous()
    yield packed
    if packed is not tensor:
        tensor.copy_(packed)


class Round:
    """One plan being carried out, on its channel's thread."""

    def __init__(
        self, gloo: Any, rank: int, ranks: list[int], call: str, between_two: bool
    ) -> None:
        """Without Gloo, every other rank is taken to hold what this one does."""
        self._gloo, self._me, self._ranks, self._call = gloo, rank, ranks, call
        self._tag = _POINT_TO_POINT if between_two else _COLLECTIVE
        self.awaited: int | None = None  # a global rank

    def run(self, plan: Plan, peers: list[int], card: str | None) -> None:
        own = [tensor for peer, tensor in plan.sends if peer == self._me]
        if self._gloo and peers != [self._me]:
            self._agree(plan, [peer for peer in peers if peer != self._me], card)
        mine = [tensor for peer, tensor in plan.receives if peer == self._me]
        if mine and [tensor.nbytes for tensor in own] != [tensor.nbytes for tensor in mine]:
            raise RuntimeError(f"in {self._call}, this rank's own input and output differ in size")
        with contextlib.ExitStack() as unpack:
            receives = [
                (peer, _bytes(unpack.enter_context(_packed(t))))
                for peer, t in plan.receives
                if t.numel() and not is_skipped(t)
            ]
            sends = [(peer, _bytes(t)) for peer, t in plan.sends if t.numel() and not is_skipped(t)]
            self._move(sends, receives)
        for part in plan.reductions:
            self._reduce(part, plan)

    def _name(self, peer: int) -> str:
        return f"rank {self._ranks[peer]}"

    def _agree(self, plan: Plan, others: list[int], card: str | None) -> None:
        def total(moves: list[tuple[int, Tensor]], peer: int) -> int:
            return sum(tensor.nbytes for other, tensor in moves if other == peer)

        def note(peer: int) -> Tensor:
            fields = (
                plan.call,
                self._call,
                card,
                total(plan.sends, peer),
                total(plan.receives, peer),
            )
            text = json.dumps(fields, ensure_ascii=False).encode(errors="replace")
            return torch.frombuffer(bytearray(text.ljust(_NOTE_SIZE)), dtype=torch.uint8)

        # A sender's note and a receiver's have tags of their own.
        out_tag, in_tag = (
            self._tag + 1 + (plan.call == "recv"),
            self._tag + 1 + (plan.call == "send"),
        )
        buffers = {peer: bytearray(_NOTE_SIZE) for peer in others}
        self._exchange(
            [(peer, note(peer)) for peer in others],
            [
                (peer, torch.frombuffer(buffer, dtype=torch.uint8))
                for peer, buffer in buffers.items()
            ],
            out_tag,
            in_tag,
        )
        notes = {peer: json.loads(buffer) for peer, buffer in buffers.items()}
        if self._tag == _COLLECTIVE and any(theirs[0] != plan.call for theirs in notes.values()):
            calls = {peer: theirs[1] for peer, theirs in notes.items()} | {self._me: self._call}
            lines = [f"  {self._name(peer)} calls {calls[peer]}" for peer in sorted(calls)]
            raise RuntimeError("\n".join(["the ranks call different collectives:", *lines]))
        cards = {peer: theirs[2] for peer, theirs in notes.items()} | {self._me: card}
        first: dict[str, int] = {}
        for peer, used in sorted(cards.items()):
            if used and first.setdefault(used, peer) != peer:
                raise RuntimeError(
                    "NCCL error: invalid usage\nncclInvalidUsage: This usually reflects invalid usage "
                    f"of NCCL library.\nLast error:\nDuplicate GPU detected : {self._name(first[used])} "
                    f"and {self._name(peer)} both on CUDA device {used.split()[-1]}"
                )
        for peer, (_, call, _, sent, expected) in notes.items():
            if (sent, expected) != (total(plan.receives, peer), total(plan.sends, peer)):
                raise RuntimeError(
                    f"the ranks disagree about sizes:\n  {self._name(self._me)} calls {self._call}, to send "
                    f"{total(plan.sends, peer)} bytes and receive {total(plan.receives, peer)}\n"
                    f"  {self._name(peer)} calls {call}, to send {sent} bytes and receive {expected}"
                )

    def _move(self, sends: list[tuple[int, Tensor]], receives: list[tuple[int, Tensor]]) -> None:
        def of(moves: list[tuple[int, Tensor]], wanted: int) -> list[Tensor]:
            return [tensor for peer, tensor in moves if peer == wanted]

        for peer in {peer for peer, _ in receives if peer == self._me or not self._gloo}:
            for target, source in zip(of(receives, peer), of(sends, self._me), strict=False):
                if target.data_ptr() != source.data_ptr() and len(target) == len(source):
                    target.copy_(source)
        if self._gloo:
            remote = [
                [move for move in moves if move[0] != self._me] for moves in (sends, receives)
            ]
            self._exchange(remote[0], remote[1], self._tag, self._tag)

    def _exchange(
        self,
        sends: list[tuple[int, Tensor]],
        receives: list[tuple[int, Tensor]],
        out_tag: int,
        in_tag: int,
    ) -> None:
        errors: dict[int, RuntimeError] = {}

        def attempt(peer: int, action: Callable[..., Any], *arguments: object) -> Any:
            try:
                return None if peer in errors else action(*arguments)
            except RuntimeError as error:
                errors[peer] = error

        works = [(peer, attempt(peer, self._gloo.recv, [t], peer, in_tag)) for peer, t in receives]
        works += [(peer, attempt(peer, self._gloo.send, [t], peer, out_tag)) for peer, t in sends]
        for peer, work in works:
            self.awaited = self._ranks[peer]
            if work:
                attempt(peer, work.wait)
        self.awaited = None
        if errors:
            raise self._lost(errors)

    def _lost(self, errors: dict[int, RuntimeError]) -> RuntimeError:
        # A timeout closes the other connections too, which says nothing about those ranks.
        late = [peer for peer, error in errors.items() if "Timed out" in str(error)]
        names = " and ".join(map(self._name, late[:1] or sorted(errors)))
        what = "did not take part in time" if late else "died, failed or left"
        return RuntimeError(f"{names} {what}, while {self._name(self._me)} was in {self._call}")

    def _reduce(self, part: Reduction, plan: Plan) -> None:
        first, output, op = part.inputs[0], part.output, plan.op
        if _core.is_dry() and sum(tensor.nbytes for tensor in part.inputs) > _core.dry_limit():
            return
        in_place = (
            output is not None
            and output.is_contiguous()
            and len(part.inputs) == 1
            and (output.data_ptr(), output.numel()) == (first.data_ptr(), first.numel())
        )
        whole = (
            output.view(-1)
            if in_place and output is not None
            else torch.cat([t.reshape(-1) for t in part.inputs])
        )
        if whole.is_complex():
            values = torch.view_as_real(whole)
        elif whole.dtype == torch.bool:
            values, op = whole.view(torch.uint8), {"SUM": "MAX", "PRODUCT": "MIN"}.get(op, op)
        else:
            values = whole.float() if whole.is_floating_point() and whole.itemsize == 1 else whole
        # As NCCL does, real numbers are scaled first, so that an average cannot overflow.
        if op == "PREMUL_SUM" or (op == "AVG" and values.is_floating_point()):
            values.mul_(1 / len(self._ranks) if plan.factor is None else plan.factor)
        self._reduce_in_place(values, "SUM" if op in ("AVG", "PREMUL_SUM") else op)
        if op == "AVG" and not values.is_floating_point():
            values.div_(len(self._ranks), rounding_mode="trunc")
        if values.dtype == torch.float32 and whole.itemsize == 1:
            whole.copy_(values)
        if output is not None and not in_place:
            output.copy_(whole[part.start : part.start + output.numel()].view(output.shape))

    def _reduce_in_place(self, values: Tensor, op: str) -> None:
        if not self._gloo:
            if op in ("SUM", "PRODUCT"):
                (values.mul_ if op == "SUM" else values.pow_)(len(self._ranks))
            return
        options = torch.distributed.AllreduceOptions()
        options.reduceOp = getattr(torch.distributed.ReduceOp, op)
        try:
            self._gloo.allreduce([values], options).wait()
        except RuntimeError:
            # A send fails at once, and so shows which connection has gone.
            others = [peer for peer in range(len(self._ranks)) if peer != self._me]
            errors = {}
            for peer in others:
                try:
                    self._gloo.send([torch.empty(1)], peer, _UNUSED)
                except RuntimeError as error:
                    errors[peer] = error
            if errors:
                raise self._lost(errors) from None
            raise


def disconnect(gloo: Any) -> None:
    """Gloo has no abort, but a receive that times out closes all of its connections."""
    for peer in set(range(gloo.size())) - {gloo.rank()}:
        with contextlib.suppress(RuntimeError):
            work = gloo.recv([torch.empty(1, device="cpu")], peer, _UNUSED)
            work.wait(datetime.timedelta(milliseconds=1))
