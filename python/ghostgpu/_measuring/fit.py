"""`ghostgpu fit`: make a dry run in a process of its own, and tell what it found."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ghostgpu import _core
from ghostgpu._measuring import findings, protection, waiting
from ghostgpu._measuring.findings import Document
from ghostgpu._measuring.request import STOPPED, Request

FITS, DOES_NOT_FIT, FAILED = 0, 1, 3


def _as_first_rank(count: int) -> dict[str, str]:
    """Return what torchrun would tell rank 0. Nothing listens at the address."""
    ranks = dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK"), "0")
    sizes = dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(count))
    return ranks | sizes | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}


def measure(
    command: list[str],
    name: str,
    environment: dict[str, str],
    request: Request,
    writable: list[str],
    quiet: bool,
) -> Document:
    """With `quiet`, the program's standard output goes to standard error."""
    gpus = environment["GHOSTGPU_GPUS"]
    _core.configure(gpus, environment["GHOSTGPU_MEMORY"], 0)
    count = _core.device_count()
    with tempfile.TemporaryDirectory(prefix="ghostgpu-") as folder:
        request = request._replace(results=folder)
        variables = request.variables()
        # Alone, a program that looks for a launcher should find none.
        variables |= _as_first_rank(count) if count > 1 else {}
        try:
            process = subprocess.Popen(
                protection.protected(command, request, writable),
                env=os.environ | environment | variables,
                stdout=sys.stderr if quiet else None,
            )
        except OSError as error:
            return failure(name, gpus, f"cannot run {command[0]!r}: {error.strerror}")
        status = waiting.wait(process, lambda: Path(folder, STOPPED).exists())
        found = [json.loads(path.read_text()) for path in Path(folder).glob("*.json")]
    document: Document = max(
        found, key=lambda one: one["peak_allocated_bytes"], default=findings.empty(name, gpus)
    )
    document["script"] = name
    if status is None and found:
        return document | {"stopped": True}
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
