"""Run Python over null_driver.c, which needs a CUDA build of PyTorch from PyPI.

usage: launcher.py [ARGUMENT...]
"""

import functools
import hashlib
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PACKAGES = Path(importlib.util.find_spec("torch").origin).parents[1]
AVAILABLE = (PACKAGES / "torch/lib/libtorch_cuda.so").exists()

IMPORTED = re.compile(
    r"(__cudaLaunchKernel|__cudaGetKernel|__cuda(Push|Pop)Call|cuda[A-Z]|cublas|cudnn|cufft)"
)
KEPT_REAL = re.compile(
    r"GetError(String|Name)|GetLastErrorString|GetVersion|GetProperty|CudartVersion"
)
# PyTorch looks these up while it runs, so no import table names them.
LOOKED_UP = re.compile(
    rb"\0((?:cu(?:Mem|Ctx|Device|Green|Dev|Stream|Multicast|Get|Init|Module|Launch|Func|Log)|nvml[A-Z])\w*)(?=\0)"
)


def include_flags():
    """The headers must be of PyTorch's own CUDA version. Triton ships the part that those lack."""
    runtime = next(PACKAGES.glob("nvidia/*/include/cuda_runtime_api.h")).parent
    return [f"-isystem{runtime}", f"-isystem{PACKAGES / 'triton/backends/nvidia/include'}"]


def entry_points():
    libraries = [
        PACKAGES / f"torch/lib/lib{name}.so" for name in ("torch_cuda", "c10_cuda", "torch_python")
    ]
    listing = subprocess.check_output(["nm", "-D", "-u", *libraries], text=True)
    imported = {name for name in re.findall(r" [Uw] (\w+)", listing) if IMPORTED.match(name)}
    looked_up = {name.decode() for name in LOOKED_UP.findall(libraries[1].read_bytes())}
    always = "cuInit cuModuleLoadData cuLaunchKernel cuCtxSetCurrent cuDevicePrimaryCtxRetain cuFuncSetAttribute"
    return sorted(
        {name for name in imported if not KEPT_REAL.search(name)} | looked_up | set(always.split())
    )


@functools.cache
def driver():
    source = HERE / "null_driver.c"
    key = hashlib.sha256(
        source.read_bytes() + Path(__file__).read_bytes() + bytes(PACKAGES)
    ).hexdigest()
    folder = HERE.parents[1] / "build/null-driver" / key[:16]
    if not (folder / "libcuda.so.1").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rest, built = folder / f"rest-{os.getpid()}.c", folder / f"built-{os.getpid()}"
        rest.write_text(
            "".join(
                f"__attribute__((weak)) int {name}(void) {{ return 0; }}\n"
                for name in entry_points()
            )
        )
        flags = ["-O1", "-w", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Wl,-soname,libcuda.so.1"]
        subprocess.run(["cc", *flags, *include_flags(), source, rest, "-o", built], check=True)
        built.replace(folder / "libcuda.so.1")
    return folder / "libcuda.so.1"


def environment(**extra):
    """Return the variables for a reference process, which must not get ghostgpu's devices."""
    plain = {name: value for name, value in os.environ.items() if name != "GHOSTGPU_GPUS"}
    # Triton's kernels, which later releases prefer for a few operators, need a real driver.
    settings = {"TORCH_CUDNN_V8_API_DISABLED": "1", "TORCH_DISABLE_NATIVE_JIT": "1"}
    # Sharing expandable segments between processes would need NVML.
    settings["TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC"] = "0"
    return plain | settings | {"LD_PRELOAD": str(driver())} | extra


if __name__ == "__main__":
    os.execve(sys.executable, [sys.executable, *sys.argv[1:]], environment())
