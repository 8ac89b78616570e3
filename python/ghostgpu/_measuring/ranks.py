"""A rank of a distributed program under `fit`: meeting the others, and stopping with them.

If all ranks run, they really communicate. In a sample they cannot, and each pretends: see
_distributed/pretending.py.
"""

import contextlib
import functools
import itertools
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ghostgpu._bindings import registry
from ghostgpu._distributed import pretending
from ghostgpu._measuring import doubts, endings, launcher
from ghostgpu._measuring.files import write_whole
from ghostgpu._measuring.request import JOINED, PLAN, STOPPED, Request

_c10d: Any = torch.distributed.distributed_c10d
_stores: Any = torch.distributed

_LONGEST_WAIT = 10  # seconds, for a rank that is behind with its steps
_ENDED = sys.maxsize  # as a count of steps

_request: Request
_guard: Callable[..., Any]
_spawned_with: list[int] | None = None  # the ranks that mp.spawn has started
_is_patient = True

own: int | None = None
is_connected = False


def _wait_until(is_done: Callable[[], bool], seconds: float = float("inf")) -> bool:
    deadline = time.monotonic() + seconds
    while not (done := is_done()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return done


def _has_launcher_of_its_own(size: int) -> bool:
    import psutil

    if multiprocessing.parent_process() or "TORCHELASTIC_RUN_ID" in os.environ:
        return True
    if os.environ.get("RANK") != os.environ.get(launcher.LAUNCHED):
        return True
    workers = [each for each in multiprocessing.active_children() if "Manager" not in each.name]
    parent = endings.parent()
    with contextlib.suppress(psutil.Error):
        if parent and len(psutil.Process(parent).children()) >= size:
            return True
    return sum(not each.daemon for each in workers) == size - 1


def _ranks_that_run(rank: int, size: int) -> list[int]:
    given, plan = os.environ.get(launcher.LAUNCHED), _request.file(PLAN)
    if size == 1:
        return [0]
    if _spawned_with is not None and len(_spawned_with) < size and _spawned_with[-1] == size - 1:
        return _spawned_with
    local = len(_spawned_with or []) or int(os.environ.get("LOCAL_WORLD_SIZE", size))
    if _has_launcher_of_its_own(size):
        if size <= local:
            launcher.write_plan(_request, size, list(range(size)))
            return list(range(size))
    elif given is not None and size <= len(launcher.cards_of(_request.job)):
        if rank != int(given):
            raise RuntimeError(f"rank {given} was started, and calls itself rank {rank}")
        if not plan.exists():
            write_whole(_request.file(JOINED), [str(size)])
            _wait_until(plan.exists)
        return list(json.loads(plan.read_text())["ranks"])
    text = f"not all of the {size} ranks could be run, of the process group that is created"
    doubts.note(_request, doubts.doubt("ranks", text, doubts.here()))
    return [rank]


def _correct_local_rank(rank: int) -> None:
    """A rank that the program starts inherits the first one's, and PyTorch picks a card by it."""
    if rank and os.environ.get("LOCAL_RANK") == os.environ.get(launcher.LAUNCHED) == "0":
        os.environ["LOCAL_RANK"] = str(rank % max(torch.cuda.device_count(), 1))


@functools.cache
def _join(rank: int, size: int) -> None:
    global own, is_connected
    _correct_local_rank(rank)
    running = _ranks_that_run(rank, size)
    own, is_connected = rank, len(running) == size

    def is_gone(other: int) -> bool:
        return _request.file(f"{other}.ended").exists() or _request.file(STOPPED).exists()

    if not is_connected:
        pretending.start(running, _request.file("mail"), is_gone)


def _store(rank: int, size: int) -> Any:
    """Never the script's own address, at which a real job may be listening."""
    for number in itertools.count():
        with contextlib.suppress(FileExistsError):
            _request.file(f"store-{size}-{number}.{rank}").touch(exist_ok=False)
            return _stores.FileStore(str(_request.file(f"store-{size}-{number}")), -1)


def _rendezvous(url: str, rank: int = -1, world_size: int = -1, **named: Any) -> Iterator[Any]:
    rank = rank if rank >= 0 else int(os.environ.get("RANK", 0))
    size = world_size if world_size > 0 else int(os.environ.get("WORLD_SIZE", 1))
    _join(rank, size)
    yield _store(rank, size) if is_connected else _stores.HashStore(), rank, size


def _run_spawned(
    function: Callable[..., Any], ranks: list[int], index: int, *arguments: Any
) -> Any:
    global _spawned_with
    _spawned_with = ranks
    return _guard(function, ranks[index], *arguments)


def _patch_spawn() -> None:
    module: Any = sys.modules["torch.multiprocessing.spawn"]
    start_all = module.start_processes

    def start_processes(fn: Any, args: Any = (), nprocs: int = 1, *rest: Any, **named: Any) -> Any:
        """Only processes that have a card each are sampled. Others may share one, and add up."""
        ranks = list(range(nprocs))
        if 1 < nprocs <= len(launcher.first_machine(_request.job)):
            ranks = launcher.choose_ranks(_request, nprocs)
            launcher.write_plan(_request, nprocs, ranks)
        run = functools.partial(_run_spawned, fn, ranks)
        return start_all(run, args, len(ranks), *rest, **named)

    for owner in (module, torch.multiprocessing):
        registry.patch(owner, start_processes=start_processes)


def tell_pace(steps: int = _ENDED, is_enough: bool = True) -> None:
    if is_connected:
        write_whole(_request.file(f"{own}.pace"), [json.dumps([steps, is_enough])])


def have_others_enough(steps: int) -> bool:
    """One that stopped before the others would break their collectives."""
    global _is_patient

    def paces() -> list[tuple[int, bool]]:
        files = _request.file("").glob("*.pace") if is_connected else []
        return [json.loads(file.read_text()) for file in files]

    if _is_patient:
        _is_patient = _wait_until(lambda: all(pace[0] >= steps for pace in paces()), _LONGEST_WAIT)
    return all(is_enough for _, is_enough in paces())


def start(request: Request, guard: Callable[..., Any]) -> None:
    """`guard` calls a spawned function, before PyTorch catches its errors."""
    global _request, _guard
    _request, _guard = request, guard
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    registry.patch(_c10d, rendezvous=_rendezvous)
    create = _c10d._new_process_group_helper

    def join_and_create(size: int, rank: int, ranks: list[int], *rest: Any, **named: Any) -> Any:
        if not ranks:  # the default group, which may have come with a store of the program's
            _join(rank, size)
        return pretending.create_group(create, size, rank, ranks, *rest, **named)

    registry.patch(_c10d, _new_process_group_helper=join_and_create)
    _patch_spawn()
