"""Starting a dry run so that it cannot harm the user's files.

On Linux that is the work of the program in overlay/. This file tells it where writing is free.
"""

import errno
import glob
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ghostgpu import _build
from ghostgpu._errors import SetupError
from ghostgpu._measuring.files import PARTIAL
from ghostgpu._measuring.request import Request
from ghostgpu._text import say

OVERLAY = _build.NATIVE / "ghostgpu-overlay"

Kind = Literal["writable", "output", "temporary", "cache", "protected"]  # as in overlay/areas.h


class Area(NamedTuple):
    kind: Kind
    path: str


# Folders that hold nothing but downloads and compiled code.
_CACHE_VARIABLES = (
    "HF_HUB_CACHE",
    "HUGGINGFACE_HUB_CACHE",
    "HF_DATASETS_CACHE",
    "HF_MODULES_CACHE",
    "HF_XET_CACHE",
    "TRANSFORMERS_CACHE",
    "SENTENCE_TRANSFORMERS_HOME",
    "MODELSCOPE_CACHE",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "NUMBA_CACHE_DIR",
    "CCACHE_DIR",
    "PYTHONPYCACHEPREFIX",
)


def _named(*variables: str) -> list[str]:
    return [os.environ[name] for name in variables if os.environ.get(name)]


def _free_areas() -> Iterator[tuple[Kind, Iterable[str]]]:
    """People point HF_HOME and its like at folders that also hold their own work."""
    shared = (_named("XDG_CACHE_HOME") or ["~/.cache"])[0]
    hub = (_named("HF_HOME") or [f"{shared}/huggingface"])[0]
    torch = (_named("TORCH_HOME") or [f"{shared}/torch"])[0]
    yield "temporary", ("/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue", shared, hub, torch)
    yield "temporary", _named("TMPDIR", "TEMP", "TMP", "XDG_RUNTIME_DIR", "MPLCONFIGDIR")
    yield "cache", [f"{hub}/{name}" for name in ("hub", "datasets", "modules", "xet", "assets")]
    yield "cache", (f"{torch}/hub", "~/.triton", "~/.nv", *_named(*_CACHE_VARIABLES))
    yield "cache", ("/proc", "/sys", f"/tmp/ghostgpu-{os.geteuid()}", str(_build.cache_folder()))


def _outputs(path: Path) -> Iterator[str]:
    """Patterns for the file, those of the other processes, and what they are before they are whole."""
    real = path.resolve()
    yield glob.escape(str(real))
    stem = glob.escape(str(path.parent.resolve() / path.stem))
    yield from (f"{stem}.{rank}[0-9]*{glob.escape(path.suffix)}" for rank in ("rank", ""))
    for folder in {real.parent, path.parent.resolve()}:
        yield os.path.join(glob.escape(str(folder)), PARTIAL.format("*"))


def areas(command: Sequence[str], request: Request, writable: Iterable[str]) -> list[Area]:
    scripts = [word for word in command if word.endswith(".py") and os.path.isfile(word)]
    # The user's own folders count as such even when they lie among the temporary ones.
    own = ("~", ".", *(os.path.dirname(os.path.realpath(script)) for script in scripts))
    given: list[tuple[Kind, Iterable[str]]] = [
        *_free_areas(),
        ("cache", filter(None, [request.results])),
        ("protected", own),
        ("writable", writable),
    ]
    found = [
        Area(kind, os.path.realpath(os.path.expanduser(path)))
        for kind, paths in given
        for path in paths
    ]
    for output in filter(None, (request.report, request.trace)):
        found += [Area("output", pattern) for pattern in _outputs(Path(output))]
    return found


def _in_mac_sandbox(command: Sequence[str], found: Sequence[Area]) -> list[str]:
    """Of the rules that match, the last one counts. Paths are parameters, so they need no quoting."""
    rules = ["(version 1)", "(allow default)", "(deny file-write*)"]
    parameters: list[str] = []

    def add(verdict: str, scope: str, path: str) -> None:
        rules.append(f'({verdict} file-write* ({scope} (param "P{len(parameters)}")))')
        parameters.append(f"-DP{len(parameters)}={path}")

    add("allow", "subpath", "/dev")
    here = os.getcwd()
    nested = [area for area in found if area.kind in ("temporary", "cache", "protected")]
    for area in sorted(nested, key=lambda area: (len(area.path), area.kind == "protected")):
        add("deny" if area.kind == "protected" else "allow", "subpath", area.path)
        # New names directly in the working folder can harm nothing.
        if area == ("protected", here) and len(old := os.listdir(here)) <= 500:
            add("allow", "subpath", here)
            add("deny", "literal", here)
            for name in old:
                add("deny", "subpath", os.path.join(here, name))
    for area in found:
        if area.kind == "writable" or (area.kind == "output" and not glob.has_magic(area.path)):
            add("allow", "subpath", area.path)
    say(
        "dry run: on macOS the program can only add to its working folder, and write to caches and "
        "temporary folders. Other writes will fail. Allow those that it needs with --writable PATH"
    )
    # macOS takes the loader's variables away from a system program, and so from all that it starts.
    lost = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("DYLD_")]
    restoring = ["/usr/bin/env", *lost] if lost else []
    return ["/usr/bin/sandbox-exec", "-p", "".join(rules), *parameters, *restoring, *command]


def protected(
    command: Sequence[str], request: Request, writable: Iterable[str], starter: Sequence[str] = ()
) -> list[str]:
    """Return a command that becomes `command`, behind any starter, once the files are safe.

    Raises:
        OSError: There is no such command.
        SetupError: Nothing can protect them here.
    """
    if not shutil.which(command[0]):
        os.stat(command[0])
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    found, command = areas(command, request, writable), [*starter, *command]
    if OVERLAY.exists():
        words = [word for area in found for word in area]
        return [str(OVERLAY), os.path.realpath(_build.cache_folder()), *words, "--", *command]
    if ("writable", "/") in found:
        return list(command)
    if sys.platform == "darwin":
        return _in_mac_sandbox(command, found)
    raise SetupError(
        "your files cannot be protected on this system. Work on a copy of them, and pass --writable /"
    )
