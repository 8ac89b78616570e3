"""Run clang-tidy on all C and C++, each part with the flags that it is built with."""

import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

from ghostgpu import _build, _compile

ROOT = Path(__file__).parents[1]
WORK = ROOT / "build/tidy"
# Paths to follow in each function. With the default, a few long ones take most of the time.
BUDGET = [f"--extra-arg={x}" for x in ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=40000")]


def core_jobs() -> list[list[str]]:
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", WORK, "-DGHOSTGPU_TESTS=ON"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    patterns = ["src/**/*.c", "overlay/*.c", "tests/core/*.c", "benchmarks/*.c", "examples/c/*.c"]
    jobs = [["-p", str(WORK), str(source)] for each in patterns for source in ROOT.glob(each)]
    return [*jobs, ["-p", str(WORK), "--extra-arg=-DGG_POSIX_ONLY", str(ROOT / "src/base/os.c")]]


def other_c_jobs() -> list[list[str]]:
    sys.path.insert(0, str(ROOT / "tests"))
    from reference.launcher import include_flags

    extension = [f"-I{ROOT / 'include'}", f"-isystem{sysconfig.get_path('include')}"]
    jobs = [[str(source), "--", *extension] for source in ROOT.glob("python/extension/*.c")]
    (nvml,) = (file for file in metadata.files("nvidia-nvml-dev") or [] if file.name == "nvml.h")
    nvml_flags = [f"-isystem{Path(nvml.locate()).parent}"]
    return [
        *jobs,
        [str(ROOT / "scripts/timing/predicting.c"), "--", f"-I{ROOT / 'src'}", *extension],
        [str(ROOT / "tests/cuda_c/nvml_client.c"), "--", *nvml_flags],
        [str(ROOT / "tests/reference/null_driver.c"), "--", "-D_GNU_SOURCE", *include_flags()],
    ]


def bridge_jobs() -> list[list[str]]:
    torch = _build.find_torch()
    # As one unit, so that two files with a name in common are found.
    units = [*_compile.write_units(WORK, torch, ROOT, 1), ROOT / "bridge/kineto.cpp"]
    flags = _compile.compile_flags(torch, WORK, ROOT)
    # The units include their .cpp files on purpose.
    return [["--checks=-bugprone-suspicious-include", str(unit), "--", *flags] for unit in units]


def passes(job: list[str]) -> bool:
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", *BUDGET, *job]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
    return not done.returncode


if __name__ == "__main__":
    core = core_jobs()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(passes, [*bridge_jobs(), *core, *other_c_jobs()]))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    sys.exit(not all(results))
