"""A process group: its channels, and launching plans on them."""

import contextlib
import os
import queue
import socket
import sys
from typing import Any

import torch

from ghostgpu import _core
from ghostgpu._distributed.deadlocks import Watch
from ghostgpu._distributed.plans import Plan
from ghostgpu._distributed.rounds import Round, disconnect
from ghostgpu._distributed.transfers import Channel, Transfer, Uses, host_view

_OWN_SEND_WITHIN = 10  # seconds; NCCL wants the two in one batch
# Outside a batch, NCCL runs a pair's sends and receives in one order. A send that its buffers cannot
# hold then keeps a later receive waiting. Their size varies, and is taken to be at most this.
_BUFFERED = 32 << 20
_LIBRARIES = tuple(
    os.path.dirname(path) + os.sep for path in (torch.__file__, os.path.dirname(__file__))
)


def _callers_line() -> str:
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return f" at {frame.f_code.co_filename[-100:]}:{frame.f_lineno}" if frame else " in backward"


def _card(device: int) -> str:
    machine = socket.gethostname(), os.environ.get("GHOSTGPU_RUN"), os.environ.get("GROUP_RANK")
    return f"{machine} {_core.device_slot(device)}"


class Group:
    def __init__(self, gloo: Any, rank: int, ranks: list[int], is_nccl: bool) -> None:
        self.rank, self.size, self.is_nccl = rank, len(ranks), is_nccl
        self.gloo, self._ranks = gloo, ranks
        self._channels: dict[tuple[str, int], Channel] = {}
        self._running: dict[tuple[str, int], Round] = {}
        self._large_sends: dict[int, tuple[Transfer, str]] = {}  # by peer
        self._failure: str | None = None
        self._device: int | None = None  # of its first call
        self._sent_to_self: queue.SimpleQueue[torch.Tensor] = queue.SimpleQueue()

    def usual_device(self) -> int:
        """Return the device that NCCL guesses for a call without tensors."""
        guess = self._ranks[self.rank] % _core.device_count()
        return guess if self._device is None else self._device

    def start(self, name: str, plan: Plan, device: int, is_async: bool, is_batched: bool) -> Any:
        """Launch the plan, and return a boxed Work."""
        self._device = device if self._device is None else self._device
        between_two = plan.call in ("send", "recv")
        key = (
            (plan.call, (plan.sends or plan.receives)[0][0]) if between_two else ("collective", -1)
        )
        if key not in self._channels:
            self._channels[key] = Channel()
        peers = [key[1]] if between_two else list(range(self.size))
        on_host, call = plan.mapped(host_view), plan.call + _callers_line()
        card = _card(device) if self.is_nccl else None
        is_alone = between_two and self.is_nccl and not is_batched and peers != [self.rank]
        ahead = self._large_sends.pop(key[1], None) if is_alone and plan.call == "recv" else None
        watch = Watch(f"{call}, after a large {ahead[1]}" if ahead else call)

        def body() -> None:
            if ahead:
                ahead[0].ended.wait()
            if self._failure:
                raise RuntimeError(self._failure)
            if between_two and peers == [self.rank]:
                return self._pass_to_self(on_host)
            self._running[key] = Round(self.gloo, self.rank, self._ranks, call, between_two)
            try:
                self._running[key].run(on_host, peers, card)
            except RuntimeError as error:
                self._failure = self._failure or str(error)
                raise
            finally:
                del self._running[key]

        def on_delay() -> None:
            running = self._running.get(key) or (ahead and self._running.get(("send", key[1])))
            self._failure = self._failure or watch.look(running.awaited if running else None)
            if self._failure:
                raise torch.distributed.DistBackendError(self._failure)

        reads = list({id(tensor): tensor for tensor in plan.reads()}.values())
        uses = Uses(device, reads, plan.writes(), plan.results or plan.writes())
        self._tell_clock(plan, [self.rank, *peers] if between_two else peers)
        channel = self._channels[key]
        work = channel.launch(
            name, uses, body, on_delay, is_async=is_async, blocks=plan.call != "send"
        )
        if is_alone and channel.last and any(t.nbytes > _BUFFERED for _, t in plan.sends):
            self._large_sends[key[1]] = channel.last, call
        return work

    def _tell_clock(self, plan: Plan, members: list[int]) -> None:
        ranks = {self._ranks[member] for member in members}
        per_node = int(os.environ.get("LOCAL_WORLD_SIZE") or _core.device_count())
        kind, size = plan.load()
        _core.expect_collective(kind, len(ranks), len({rank // per_node for rank in ranks}), size)
        if not self.is_nccl:
            _core.doubt_time("Gloo", "is timed as if it were NCCL, which is much faster")

    def _pass_to_self(self, plan: Plan) -> None:
        for _, tensor in plan.sends:
            self._sent_to_self.put(tensor.clone())
        for _, tensor in plan.receives:
            try:
                tensor.view(-1).copy_(self._sent_to_self.get(timeout=_OWN_SEND_WITHIN).view(-1))
            except queue.Empty:
                raise RuntimeError("this rank receives from itself, and sends nothing") from None

    def close(self, finish: bool) -> None:
        """End the group's threads, after what they have been given if `finish`."""
        for channel in self._channels.values():
            if finish and channel.last and not self._failure:
                with contextlib.suppress(RuntimeError):
                    channel.last.wait()
        if self._running and self.gloo:
            disconnect(self.gloo)
        while self._channels:
            self._channels.popitem()[1].close()
