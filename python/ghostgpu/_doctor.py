"""`ghostgpu doctor`: what a bug report needs, and whether ghostgpu works here."""

import mmap
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import psutil

from ghostgpu import _build, _compile, _environment
from ghostgpu._errors import SetupError
from ghostgpu._text import how_ended, printable, size

# Only these are shown, since others may hold secrets.
_SETTINGS = (
    "GHOSTGPU_",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "OMP_",
    "LD_",
    "DYLD_",
)


def _describe_system() -> str:
    return (
        f"{platform.platform()}, {os.cpu_count()} cores, {size(psutil.virtual_memory().total)}, "
        f"pages of {mmap.PAGESIZE >> 10} KiB"
    )


def _describe_torch() -> str:
    torch = _build.find_torch()
    return f"{torch.version}, a {'CUDA' if torch.cuda else 'CPU'} build, in {torch.folder}"


def _describe_settings() -> str:
    _environment.variables(None, None, None)  # raises if one is wrong
    found = sorted(f"{k}={v}" for k, v in os.environ.items() if k.startswith(_SETTINGS))
    return printable(shlex.join(found)) or "none"


def _output(command: list[str], folder: str | None = None) -> str:
    # The checks expect the defaults, whatever the user has chosen.
    chosen = ("GHOSTGPU_", "CUDA_", "PYTORCH_")
    kept = ("GHOSTGPU_CACHE", "GHOSTGPU_PREBUILT")
    variables = {k: v for k, v in os.environ.items() if not k.startswith(chosen)}
    variables |= {k: os.path.abspath(os.environ[k]) for k in kept if os.environ.get(k)}
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise SetupError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise SetupError(f"it {how_ended(done.returncode)}:\n{(done.stdout + done.stderr).strip()}")
    return done.stdout.strip()


def _describe_compiler() -> str:
    compiler = _compile.find_compiler()
    release = _output([*compiler, "--version"]).partition("\n")[0]
    return f"{shlex.join(compiler)}, {release}"


def _ghostgpu_run(*words: str, folder: str | None = None) -> str:
    return _output([sys.executable, "-m", "ghostgpu", "run", *words], folder)


def _try_a_device() -> str:
    passed = _ghostgpu_run("--gpus", "2xt4", "--races", "error", "-m", "ghostgpu._self_test")
    return ", ".join(passed.splitlines())


def _try_a_dry_run() -> str:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "kept")).write_text("old")
        _ghostgpu_run("--dry", "--", "sh", "-c", "echo new >kept || true", folder=folder)
        if file.read_text() != "old":
            raise SetupError("it changed a file")
    return "it left a file as it was"


def _check(name: str, action: Callable[[], object]) -> bool:
    try:
        print(f"ok      {name}: {action()}", flush=True)
    except (SetupError, ValueError) as error:
        print(f"FAILED  {name}: {error}", flush=True)
        return False
    return True


def _check_bridge() -> bool:
    if not (folder := _build.prebuilt_folder()):
        return _check("bridge", _build.bridge)
    built = _check("bridge", lambda: _build.prebuild("bridge", folder))
    if built:  # an image may have no compiler for it later
        _check("profiler's bridge", lambda: _build.prebuild("kineto", folder))
    return built


def doctor() -> int:
    """Return 0 if programs can run. That needs no compiler or cache once there is a bridge."""
    _check("ghostgpu", lambda: f"{version('ghostgpu')}, in {_build.NATIVE}")
    _check("system", _describe_system)
    _check("Python", lambda: f"{platform.python_version()}, {sys.executable}")
    ready = [_check("PyTorch", _describe_torch), _check("settings", _describe_settings)]
    has_cache = _check("cache", _build.cache_folder)
    _check("compiler", _describe_compiler)
    healthy = all(ready) and _check_bridge() and _check("device", _try_a_device)
    if healthy and has_cache:
        _check("dry run", _try_a_dry_run)
    return 0 if healthy else 1
