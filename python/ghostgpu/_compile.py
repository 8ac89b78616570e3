"""Compiling the bridge. PyTorch's C++ interface changes with every release, so it ships as source."""

import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from ghostgpu._build import NATIVE, Torch, unwritable
from ghostgpu._errors import SetupError
from ghostgpu._text import Progress, say

# In the order of the bridge's kKinds.
_KINDS = ("CUDA", "SparseCUDA", "SparseCsrCUDA", "NestedTensorCUDA", "QuantizedCUDA")
# Composite operators that the bridge takes whole, although CUDA has no kernel of its own for them.
_WHOLE = ("convolution", "_convolution", "ldexp.Tensor", "ldexp_", "ldexp.out")
# On Linux, PyTorch has GCC's OpenMP, whose threads Clang's code cannot use.
_NO_FOREIGN_OPENMP = "#if defined(__clang__) && defined(__linux__)\n#undef _OPENMP\n#endif\n"


def find_compiler() -> list[str]:
    chosen = os.environ.get("CXX")
    for command in [shlex.split(chosen)] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if command and shutil.which(command[0]):
            return command
    missing = (
        f"the C++ compiler {chosen!r}, named by CXX, was not" if chosen else "no C++ compiler was"
    )
    raise SetupError(
        f"{missing} found. ghostgpu needs one once, to build its bridge to PyTorch. Install one "
        "(`apt install g++`, `dnf install gcc-c++`, `conda install cxx-compiler` or "
        "`xcode-select --install`), or set CXX to its path."
    )


def _headers(torch: Torch) -> Path:
    # conda keeps PyTorch's headers in the environment's own folder.
    for folder in (torch.folder, Path(sys.base_prefix), Path(sys.prefix)):
        if (folder / "include/ATen").is_dir():
            return folder / "include"
    raise SetupError(
        f"the PyTorch in {torch.folder} has no C++ headers. Install it from PyPI or conda-forge."
    )


def compile_flags(torch: Torch, work: Path, root: Path) -> list[str]:
    return [
        *(
            "-std=c++20",
            "-O1",
            "-DNDEBUG",
            "-fPIC",
            "-fno-plt",
            "-fvisibility=hidden",
            "-fvisibility-inlines-hidden",
        ),
        # The dispatcher has no public way to read a registered kernel.
        "-fno-access-control",
        # at::parallel_for is inline. Its OpenMP calls bind to the runtime that PyTorch has loaded.
        *(["-fopenmp"] if sys.platform == "linux" else []),
        # GCC would spend a quarter of its time collecting garbage, and still reach a gigabyte.
        *("--param=ggc-min-heapsize=2000000", "-Wno-unused-command-line-argument"),
        *("-DAT_PER_OPERATOR_HEADERS", f"-I{root / 'bridge/lean'}"),
        *(f"-I{folder}" for folder in (root / "bridge", root / "include", work)),
        f"-isystem{_headers(torch)}",
        # Kineto's headers include those of fmt, whose library PyTorch does not export.
        *(f"-isystem{torch.folder / 'include/kineto'}", "-DFMT_HEADER_ONLY"),
    ]


def _checker(function: dict[str, Any], structured: bool) -> str:
    """Return the name that PyTorch's generated device check gives itself in its message."""
    name, _, overload = function["func"].split("(")[0].partition(".")
    suffix = "_out" if "*, Tensor(a!)" in function["func"] else ""
    if structured:
        return f"wrapper_CUDA_{name}{suffix}" + (f"_{overload}" if overload else "")
    return f"wrapper_CUDA_{overload}_{name}{suffix}"


def native_operators(torch: Torch) -> str:
    """Return a row for each operator that CUDA has, from the list that PyTorch ships."""
    path = torch.folder.parent / "torchgen/packaged/ATen/native/native_functions.yaml"
    if not path.is_file():
        raise SetupError(f"{path} is missing. Install PyTorch from PyPI or conda-forge.")
    listed = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    functions = {function["func"].split("(")[0]: function for function in listed}

    def keys(function: dict[str, Any]) -> set[str]:
        named = {key.strip() for group in function.get("dispatch", {}) for key in group.split(",")}
        return named | ({"CUDA"} if "ufunc_inner_loop" in function else set())

    # A structured operator runs through its out= overload, which must be no stricter than it.
    lenient = {f.get("structured_delegate") for f in listed if f.get("device_check") == "NoCheck"}
    rows = []
    for full_name, function in functions.items():
        delegate = functions.get(function.get("structured_delegate", ""), {})
        served = (
            keys(function)
            | (keys(delegate) & {"CUDA"})
            | ({"CUDA"} if full_name in _WHOLE and "dispatch" in function else set())
        )
        kinds = sum(1 << bit for bit, kind in enumerate(_KINDS) if kind in served)
        checked = function.get("device_check") != "NoCheck" and full_name not in lenient
        checker = _checker(function, bool(delegate or function.get("structured")))
        name, _, overload = full_name.partition(".")
        if kinds:
            quoted = f'"{checker}"' if checked else "nullptr"
            rows.append(f'{{"{name}", "{overload}", {kinds}, {quoted}}},\n')
    return "".join(rows)


def allocator_methods(torch: Torch) -> str:
    """Return a line for each virtual method that CUDAAllocator adds to its base, in their order."""
    path = _headers(torch) / "c10/cuda/CUDACachingAllocator.h"
    header = re.sub(r"//.*", "", path.read_text() if path.exists() else "")
    body = header.partition("class CUDAAllocator :")[2].partition("\n};")[0]
    return "".join(
        f"#ifdef ON_{name}\nON_{name}\n#else\nREFUSED({name})\n#endif\n"
        for name in re.findall(r"\bvirtual [^;{(~]*?(\w+)\(", body)
    )


def _run(command: list[str]) -> None:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        lines = (done.stderr + done.stdout).splitlines()
        shown = [line for line in lines if "error" in line][:10] or lines[-10:]
        raise SetupError(
            f"{command[0]} could not build the bridge. It needs C++20 (GCC 11 or later, or "
            "Clang 16 or later); set CXX to choose another compiler. It said:\n" + "\n".join(shown)
        )


def _size(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def write_units(work: Path, torch: Torch, root: Path, count: int) -> list[Path]:
    """Write at most `count` translation units, since each spends long in PyTorch's headers."""
    (work / "native_operators.inc").write_text(native_operators(torch))
    (work / "allocator_methods.inc").write_text(allocator_methods(torch))
    folders = [sorted(folder.glob("*.cpp")) for folder in sorted((root / "bridge").glob("*/"))]
    folders = sorted(filter(None, folders), key=_size, reverse=True)
    shares: list[list[Path]] = [[] for _ in folders[:count]]
    for sources in folders:
        min(shares, key=_size).extend(sources)
    units = [work / f"unit{index}.cpp" for index in range(len(shares))]
    for unit, sources in zip(units, shares, strict=True):
        lines = [f"#include <{path.parent.name}/{path.name}>\n" for path in sources]
        unit.write_text("".join([_NO_FOREIGN_OPENMP, *lines]))
    return units


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run_all(commands: list[list[str]], progress: Progress) -> None:
    with ThreadPoolExecutor(len(commands)) as pool:
        jobs = [pool.submit(_run, command) for command in commands]
        while running := wait(jobs, timeout=1).not_done:
            progress.show(f"compiled {len(jobs) - len(running)} of {len(jobs)} parts")
    for job in jobs:
        job.result()


def _has_macs_openmp(torch: Torch) -> bool:
    """Apple's compiler understands OpenMP, but has no header or library for it. A wheel has both."""
    files = ("include/omp.h", "lib/libomp.dylib")
    return sys.platform == "darwin" and all((torch.folder / name).exists() for name in files)


def compile_objects(
    work: Path, part: str, torch: Torch, compiler: list[str], root: Path = NATIVE
) -> list[str]:
    flags = compile_flags(torch, work, root) + ["-Xclang", "-fopenmp"] * _has_macs_openmp(torch)
    if part == "bridge":
        units = write_units(work, torch, root, _cores())
    else:
        units = [Path(shutil.copy(root / "bridge" / f"{part}.cpp", work))]
    with closing(Progress()) as progress:
        _run_all([[*compiler, *flags, "-c", str(u), "-o", f"{u}.o"] for u in units], progress)
    return [f"{unit}.o" for unit in units]


def link_flags(part: str, torch: Torch, core: Path = NATIVE) -> list[str]:
    # The libraries are already loaded when the bridge is, so it needs no search path.
    libraries = [f"-L{torch.folder / 'lib'}", f"-L{core}", "-ltorch_cpu", "-lc10", "-lghostgpu"]
    libraries += ["-lomp"] * _has_macs_openmp(torch)
    # On a CPU build extensions are linked with it, and find whichever one is loaded by this name.
    name = [f"-Wl,-soname,libghostgpu_{part}.so"] if sys.platform == "linux" else []
    return ["-shared", *libraries, *name]


def _build_in(work: Path, part: str, torch: Torch, compiler: list[str]) -> Path:
    objects = compile_objects(work, part, torch, compiler)
    _run([*compiler, *objects, "-o", str(work / "bridge"), *link_flags(part, torch)])
    return work / "bridge"


def compile_part(part: str, torch: Torch, library: Path) -> None:
    """Build `library`. It appears whole or not at all, and only one process at a time builds it."""
    compiler = find_compiler()
    started = time.monotonic()
    what = "bridge" if part == "bridge" else "profiler's bridge"
    try:
        with open(library.with_suffix(".lock"), "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"waiting for another process to build the {what} ...")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if library.is_file():
                return
            say(f"building the {what} for PyTorch {torch.version} (once; under a minute) ...")
            # A killed build's compilers may still be writing, so each build has its own folder.
            for stale in library.parent.glob(f"{library.stem}.build-*"):
                shutil.rmtree(stale, ignore_errors=True)
            work = library.with_suffix(f".build-{os.urandom(4).hex()}")
            work.mkdir()
            try:
                built = _build_in(work, part, torch, compiler)
                with open(built, "rb") as whole:
                    os.fsync(whole.fileno())
                built.replace(library)
            finally:
                shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        raise unwritable(library.parent, error) from None
    say(f"built in {time.monotonic() - started:.0f} s")
