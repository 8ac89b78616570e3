"""Finding the bridge that fits the installed PyTorch, and having it compiled if there is none.

This runs at every start, so it imports little, and never PyTorch.
"""

import hashlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from ghostgpu import _core
from ghostgpu._errors import SetupError

OLDEST_TORCH = (2, 10)
NATIVE = Path(_core.__file__).parent  # holds the libraries, bridge/ and include/


class Torch(NamedTuple):
    folder: Path
    version: str
    cuda: str | None  # None for a CPU build


def find_torch() -> Torch:
    spec = importlib.util.find_spec("torch")
    version_file = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    if version_file is None or not version_file.is_file():
        raise SetupError(
            f"PyTorch is not installed for {sys.executable}. Install any build of it, "
            "for example with `pip install torch`."
        )
    settings = dict(re.findall(r"^(\w+)(?::.*)? = ['\"](.*)['\"]$", version_file.read_text(), re.M))
    version = settings.get("__version__", "0.0")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TORCH:
        raise SetupError(
            f"PyTorch {version} is too old: ghostgpu needs 2.10 or later. "
            "Upgrade it, for example with `pip install --upgrade torch`."
        )
    if "hip" in settings:
        raise SetupError(
            'this is a ROCm build of PyTorch, in which device="cuda" already means an AMD card. '
            "Install a CPU or a CUDA build, in an environment of its own."
        )
    return Torch(version_file.parent, version, settings.get("cuda"))


def sources() -> list[Path]:
    return sorted(
        p for name in ("bridge", "include") for p in (NATIVE / name).rglob("*") if p.is_file()
    )


def _key(torch: Torch) -> str:
    digest = hashlib.sha256(
        f"{sys.platform} {os.uname().machine} {sys.implementation.cache_tag}".encode()
    )
    for path in (*sources(), Path(__file__).with_name("_compile.py"), torch.folder / "version.py"):
        digest.update(path.read_bytes())
    # Two builds of one version differ in their libraries.
    for library in sorted((torch.folder / "lib").glob("libtorch_cpu.*")):
        digest.update(str(library.stat().st_size).encode())
    return digest.hexdigest()[:24]


def environment_key() -> str:
    """Return a name for what only this Python and its packages can use."""
    return hashlib.sha256(os.fsencode(sys.prefix)).hexdigest()[:12]


def _is_private(folder: Path) -> bool:
    status = folder.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def cache_path() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GHOSTGPU_CACHE") or os.path.join(base, "ghostgpu")).absolute()


def cache_folder() -> Path:
    """Return the user's own cache, which nobody else can write to."""
    folder = cache_path()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(folder, error) from None
    if not _is_private(folder):
        raise SetupError(
            f"another user could write to the cache {folder}, so code from it is not safe to load. "
            "Make it yours with mode 700, or set GHOSTGPU_CACHE to another folder."
        )
    return folder


def unwritable(folder: Path, error: OSError) -> SetupError:
    is_cache = folder == cache_path()
    return SetupError(
        f"cannot write to {'the cache ' * is_cache}{folder}: {error.strerror}. "
        f"Set GHOSTGPU_{'CACHE' if is_cache else 'PREBUILT'} to a folder that you can write to."
    )


def prebuilt_folder() -> Path | None:
    """Return the folder that `doctor` builds into and that runs only read, if there is one."""
    named = os.environ.get("GHOSTGPU_PREBUILT")
    return Path(named).absolute() if named else None


def _check_prebuilt(library: Path) -> None:
    for path in filter(Path.exists, (library.parent, library)):
        status = path.stat()
        if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022:
            raise SetupError(
                f"another user could write to {path}, so code from it is not safe to load. "
                "Make it root's or yours with mode 755, or unset GHOSTGPU_PREBUILT."
            )


def _compiled(part: str, torch: Torch, library: Path) -> Path:
    if not library.is_file():
        from ghostgpu._compile import compile_part

        compile_part(part, torch, library)
    return library


def _file_name(part: str, torch: Torch) -> str:
    return f"{part}-{_key(torch)}.so"


def _built(part: str) -> Path:
    torch = find_torch()
    name, prebuilt = _file_name(part, torch), prebuilt_folder()
    if prebuilt and os.access(prebuilt / name, os.R_OK):
        _check_prebuilt(prebuilt / name)
        return prebuilt / name
    return _compiled(part, torch, cache_folder() / name)


def prebuild(part: str, folder: Path) -> Path:
    """Compile a part into a folder that every user can read, unless it is there."""
    torch = find_torch()
    library = folder / _file_name(part, torch)
    mask = os.umask(0o022)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _check_prebuilt(library)
        return _compiled(part, torch, library)
    except OSError as error:
        raise unwritable(folder, error) from None
    finally:
        os.umask(mask)


def bridge() -> Path:
    """Return the compiled bridge."""
    return _built("bridge")


def kineto_plugin() -> Path:
    """Return the part of the bridge that only torch.profiler needs."""
    return _built("kineto")
