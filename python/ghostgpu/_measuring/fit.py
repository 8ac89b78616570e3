"""`ghostgpu fit`: make a dry run in a process of its own, and tell what it found."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ghostgpu import _core
from ghostgpu._measuring import findings
from ghostgpu._measuring.findings import Document
from ghostgpu._measuring.request import Request
from ghostgpu._text import say

FITS, DOES_NOT_FIT, FAILED = 0, 1, 3
_HEARTBEAT = 10  # seconds


def _as_first_rank(count: int) -> dict[str, str]:
    """Return what torchrun would tell rank 0. Nothing listens at the address."""
    ranks = dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK"), "0")
    sizes = dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(count))
    return ranks | sizes | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}


def _wait(process: "subprocess.Popen[bytes]") -> int:
    started = time.monotonic()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        while True:
            try:
                return process.wait(_HEARTBEAT)
            except subprocess.TimeoutExpired:
                say(f"still measuring, after {time.monotonic() - started:.0f} s")
    finally:
        process.kill()
        process.wait()


def measure(
    command: list[str], name: str, environment: dict[str, str], request: Request, quiet: bool
) -> Document:
    """With `quiet`, the program's standard output goes to standard error."""
    gpus = environment["GHOSTGPU_GPUS"]
    _core.configure(gpus, environment["GHOSTGPU_MEMORY"], 0)
    count = _core.device_count()
    with tempfile.TemporaryDirectory(prefix="ghostgpu-") as folder:
        variables = request._replace(results=folder).variables()
        # Alone, a program that looks for a launcher should find none.
        variables |= _as_first_rank(count) if count > 1 else {}
        try:
            process = subprocess.Popen(
                command,
                env=os.environ | environment | variables,
                stdout=sys.stderr if quiet else None,
            )
        except OSError as error:
            return failure(name, gpus, f"cannot run {command[0]!r}: {error.strerror}")
        status = _wait(process)
        found = [json.loads(path.read_text()) for path in Path(folder).glob("*.json")]
    document: Document = max(
        found, key=lambda one: one["peak_allocated_bytes"], default=findings.empty(name, gpus)
    )
    document["script"] = name
    if status and not document["stopped"]:
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        return document | {"fits": None, "error": document["error"] or f"the program {how}"}
    if not found:
        return failure(name, gpus, "the program never imported PyTorch, or left through os._exit")
    return document


def failure(name: str, gpus: str, error: str) -> Document:
    return findings.empty(name, gpus) | {"fits": None, "error": error}


def tell(document: Document, as_json: bool) -> int:
    """Print the findings, and return the exit status."""
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        from ghostgpu._measuring import terminal

        terminal.show(document)
    return {True: FITS, False: DOES_NOT_FIT, None: FAILED}[document["fits"]]
