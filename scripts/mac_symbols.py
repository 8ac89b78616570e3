"""Build the bridge for a Mac, and check that each symbol that it or the package needs is exported.

This is the second half of scripts/test-mac, and takes the folder that it has filled.
"""

import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from unittest import mock

from ghostgpu import _build, _compile

ROOT = Path(__file__).parents[1]
TARGET = ("-target", "aarch64-macos.14.0")


def _symbols(library: Path, *options: str) -> list[str]:
    command = ["llvm-nm", "--extern-only", *options, str(library)]
    return subprocess.check_output(command, text=True).splitlines()


def exports(libraries: Iterable[Path]) -> set[str]:
    return {name for path in libraries for name in _symbols(path, "-j", "--defined-only")}


def imports(library: Path) -> tuple[set[str], set[str]]:
    """Return the names that the linker has found in a library, and those that it has left open."""
    lines = _symbols(library, "-m", "--undefined-only")
    names = {line: re.findall(r"external (\S+)", line)[0] for line in lines}
    found = {name for line, name in names.items() if "(from " in line}
    return found, set(names.values()) - found


def build_part(part: str, work: Path) -> Path:
    """Compile and link as a Mac does on first use. The linker fails on a symbol that none exports."""
    zig, system, folder = str(work / "zig/ziglang/zig"), work / "system", work / part
    torch = _build.Torch(work / "pytorch/torch", "", None)
    folder.mkdir(exist_ok=True)
    # `zig c++` would bring a libc++ of its own, and link it statically.
    compiler = [zig, "cc", *TARGET, "-g0", "-nostdinc++", f"-I{system / 'include/c++/v1'}"]
    # This Clang rejects these headers' own marks of what is missing. The link finds that too.
    compiler += ["-D_LIBCPP_DISABLE_AVAILABILITY"]
    with mock.patch.object(sys, "platform", "darwin"):
        objects = _compile.compile_objects(folder, part, torch, compiler, ROOT)
        flags = _compile.link_flags(part, torch, work / "core")
    runtime = system / "lib/libc++.1.0.dylib"
    library = folder / f"{part}.dylib"
    subprocess.run([zig, "cc", *TARGET, *objects, "-o", library, *flags, runtime], check=True)
    return library


def looked_up_by_name() -> set[str]:
    texts = (path.read_text() for path in ROOT.glob("bridge/**/*.[ch]pp"))
    return {f"_{name}" for text in texts for name in re.findall(r'"(_Z\w+)"', text)}


def report(what: str, found: set[str], missing: set[str]) -> bool:
    print(
        f"{what}: {len(found)} symbols found, {len(missing)} missing", *sorted(missing), sep="\n  "
    )
    return bool(found) and not missing


def main(work: Path) -> bool:
    core = work / "core"
    libraries = [core / "libghostgpu.dylib", core / "python/libghostgpu_cudart.dylib"]
    libraries += [build_part(part, work) for part in ("bridge", "kineto")]
    results = [report(library.name, *imports(library)) for library in libraries]

    # An extension leaves Python's symbols for the loader to find.
    found, left = imports(core / "python/_core.so")
    python = exports(work.glob("system/lib/libpython3.*.dylib"))
    results.append(report("_core.so", found | (left & python), left - python))

    named = looked_up_by_name()
    torch = exports(work / f"pytorch/torch/lib/libtorch_{name}.dylib" for name in ("python", "cpu"))
    results.append(report("by mangled name", named & torch, named - torch))
    return all(results)


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))
