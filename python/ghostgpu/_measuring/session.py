"""Measuring, inside the program's own process."""

import atexit
import json
import multiprocessing
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from ghostgpu import _core
from ghostgpu._bindings import registry
from ghostgpu._distributed import pretending, process_groups
from ghostgpu._measuring import findings, labels, saving, trace, wording
from ghostgpu._measuring.files import write_whole
from ghostgpu._measuring.request import STOPPED, Request
from ghostgpu._text import printable, say

_PATIENCE = 10  # an optimizer that steps this many times less often than another is not waited for


class Session:
    def __init__(self, request: Request) -> None:
        self._request, self._pid, self._started = request, os.getpid(), time.time()
        self._script = sys.argv[0] if sys.argv else ""
        self._steps: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._most_steps = 0
        self._rank: int | None = None
        self._finished = False

    def after_step(self, optimizer: torch.optim.Optimizer) -> None:
        self._note_rank()
        self._steps[optimizer] = count = self._steps.get(optimizer, 0) + 1
        wanted, is_new = self._request.steps, count > self._most_steps
        self._most_steps = max(self._most_steps, count)
        if not wanted:
            return
        if self._finished:  # the program has caught our exit
            os._exit(0)
        if is_new and count <= wanted:
            say(f"step {count} of {wanted}")
        if min(self._steps.values()) >= wanted or count >= _PATIENCE * wanted:
            # A forked worker has findings of its own, unless CUDA was in use before the fork.
            self._pid = self._pid if _core.is_forked() else os.getpid()
            self.finish(stopped=True)
            if self._request.results:
                Path(self._request.results, STOPPED).touch()
            sys.exit(0)

    def _note_rank(self) -> None:
        if torch.distributed.is_initialized():
            self._rank = torch.distributed.get_rank()

    def _is_any_stopped(self) -> bool:
        results = self._request.results
        return results is not None and Path(results, STOPPED).exists()

    def _own_path(self, given: str) -> Path:
        """The first rank, or the main process, gets the name that was asked for."""
        path = Path(given)
        rank = str(self._rank) if self._rank is not None else os.environ.get("RANK", "")
        if rank == "0" or (not rank and multiprocessing.parent_process() is None):
            return path
        return path.with_suffix(
            f".rank{rank}{path.suffix}" if rank.isdigit() else f".{self._pid}{path.suffix}"
        )

    def _write(
        self, given: str | None, is_empty: bool, render: Callable[[], Iterable[str]]
    ) -> None:
        if given is None:
            return
        path = self._own_path(given)
        # A launcher must leave its workers' files alone, and an idle worker has nothing to tell.
        if is_empty and (
            path != Path(given) or (path.exists() and path.stat().st_mtime >= self._started)
        ):
            return
        try:
            write_whole(path, render())
        except OSError as error:
            say(f"cannot write {printable(str(path))}: {error.strerror}")
        else:
            say(f"wrote {printable(str(path))}")

    def finish(self, stopped: bool = False) -> None:
        if self._finished or os.getpid() != self._pid:
            return
        self._finished, request = True, self._request
        if request.dry and not request.results:
            for line in wording.caveats(findings.doubts()):
                say(line)
        if not request.records:
            return
        labels.label_all()
        self._note_rank()
        used, recorded = findings.usages(), trace.timeline()
        document = findings.gather(
            self._script, os.environ["GHOSTGPU_GPUS"], used, process_groups.was_used()
        )
        document |= {"steps": self._most_steps, "stopped": stopped}
        error = getattr(sys, "last_value", None)
        is_ours = isinstance(error, KeyboardInterrupt) and self._is_any_stopped()
        if error is not None and not stopped and not is_ours:
            first_line = str(error).partition("\n")[0][:200]
            document |= {
                "fits": None,
                "error": f"the program failed with {type(error).__name__}: {first_line}",
            }

        def page() -> list[str]:
            from ghostgpu._measuring import page

            return page.render(document, used, recorded)

        if request.results:
            write_whole(Path(request.results, f"{self._pid}.json"), [json.dumps(document)])
        self._write(request.report, not used, page)
        self._write(request.trace, not used, lambda: trace.render(recorded, used))


def _spawn_one_rank() -> None:
    module: Any = sys.modules["torch.multiprocessing.spawn"]
    start_all = module.start_processes

    def start_processes(fn: Any, args: Any = (), nprocs: int = 1, *rest: Any, **named: Any) -> Any:
        return start_all(fn, args, 1, *rest, **named)

    for owner in (module, torch.multiprocessing):
        registry.patch(owner, start_processes=start_processes)


def start(request: Request) -> None:
    session = Session(request)
    if request.dry:
        saving.start()
    if request.records:
        labels.start(session.after_step)
    if request.results:
        pretending.start()
        _spawn_one_rank()
    atexit.register(session.finish)
