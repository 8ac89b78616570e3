"""Finding ranks that wait for each other in calls that can never meet, such as those of two groups.

A rank whose wait is long keeps saying so in the store. It is a deadlock when a chain of such ranks
comes back on itself, and each is seen to be still in the same wait several times over.
"""

import itertools
import json
import threading
import time
from typing import Any

import torch

from ghostgpu._distributed.transfers import PATIENCE

_SIGHTINGS = 3
_numbers = itertools.count()


class Watch:
    def __init__(self, call: str) -> None:
        self._call, self._number, self._beats = call, next(_numbers), 0
        self._chain: list[tuple[int, int, int, str]] = []
        self._first_beats: list[int] = []

    def look(self, awaited: int | None) -> str | None:
        """Return a description, if this wait for that global rank can never end."""
        # A program's own threads may wait while its main one goes on. Autograd's are not Python's.
        thread = threading.current_thread()
        is_the_program = thread is threading.main_thread() or isinstance(
            thread, threading._DummyThread
        )
        if awaited is None or not is_the_program or not torch.distributed.is_initialized():
            return None
        try:
            return self._follow(torch.distributed.distributed_c10d._get_default_store(), awaited)
        except RuntimeError:
            return None  # the rank that served the store has gone, which Gloo notices too

    def _follow(self, store: Any, awaited: int) -> str | None:
        rank = torch.distributed.get_rank()
        self._beats += 1
        store.set(
            f"ghostgpu/waits/{rank}", json.dumps([self._number, awaited, self._call, self._beats])
        )
        chain: list[tuple[int, int, int, str]] = []
        beats = []
        while rank not in [link[0] for link in chain]:
            if not store.check([f"ghostgpu/waits/{rank}"]):
                return None
            number, awaited, call, beat = json.loads(store.get(f"ghostgpu/waits/{rank}"))
            chain.append((rank, number, awaited, call))
            beats.append(beat)
            rank = awaited
        if chain != self._chain:
            self._chain, self._first_beats = chain, beats
        # The first rank to be sure stops beating, so it leaves its finding for the others.
        found = f"ghostgpu/deadlocks/{sorted(chain)[0][:2]}"
        if any(now - then < _SIGHTINGS for now, then in zip(beats, self._first_beats, strict=True)):
            return store.get(found).decode() if store.check([found]) else None
        lines = [
            f"  rank {rank} waits for rank {other} in {call}"
            for rank, _, other, call in sorted(chain)
        ]
        text = "\n".join(["the ranks wait for each other, in calls that do not match:", *lines])
        store.set(found, text)
        time.sleep(2 * PATIENCE)  # or else they would see only that this rank has gone
        return text
