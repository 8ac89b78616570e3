"""What a CUDA build of PyTorch has in torch._C, supplied from the core.

They are installed after `import torch`, so that one mechanism serves programs that enable ghostgpu
before it and after it. PyTorch's own torch/cuda/*.py then runs on top of them.
"""

import importlib
import os
import sys
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import FunctionType
from typing import Any, NoReturn

import torch

from ghostgpu import _core, _environment
from ghostgpu._bindings import (  # noqa: F401
    accelerators,
    attention,
    backends,
    backward,
    bridge,
    comm,
    compiler,
    cudnn,
    devices,
    extensions,
    graphs,
    history,
    jiterator,
    legacy,
    memory,
    nvidia,
    nvtx,
    plugins,
    profiler,
    recurrent,
    runtime,
    storage,
    streams,
    trees,
)
from ghostgpu._bindings.registry import BINDINGS
from ghostgpu._distributed import operators as distributed

# They take base classes and functions from torch._C when they are imported.
_RERUN = ("torch.cuda.streams", "torch.cuda.graphs", "torch.cuda.memory")
# A CPU build lacks even the names.
_NOT_EMULATED = ("_cuda_getCurrentBlasHandle", "_cuda_getCurrentSolverHandle")


def install(library: Path) -> None:
    memory.read_settings(is_final=False)
    if other_device := _environment.compute_device():
        accelerators.start(other_device)
    nvidia.load(bridge.load(library))
    if other_device:
        bridge.call("compute_on", other_device.encode())
    for module in filter(None, map(sys.modules.get, ("torch", "numpy", "ghostgpu"))):
        _core.skip_frames_in(os.path.dirname(str(module.__file__)) + os.sep)

    if not hasattr(torch._C, "_cuda_init"):
        legacy.patch()
    _refuse_the_rest()
    for name, binding in BINDINGS.items():
        setattr(torch._C, name, binding)
    _rerun_modules()
    for part in (
        accelerators,
        attention,
        devices,
        backward,
        backends,
        compiler,
        cudnn,
        memory,
        nvtx,
        profiler,
        recurrent,
        runtime,
        storage,
        distributed,
    ):
        part.patch()
    extensions.patch(library)


def _refuse_the_rest() -> None:
    """A CUDA build's remaining bindings would call the real runtime, or read a real allocator."""

    def refusal(name: str) -> Any:
        def refuse(*args: object, **kwargs: object) -> NoReturn:
            raise NotImplementedError(
                f"ghostgpu does not emulate torch._C.{name}. Run this part on a real GPU."
            )

        return refuse

    found = [
        name
        for name, value in vars(torch._C).items()
        if name.startswith(("_cuda_", "_nccl_", "_gds_")) and not isinstance(value, type)
    ]
    for name in {*found, *_NOT_EMULATED} - BINDINGS.keys():
        setattr(torch._C, name, refusal(name))


def _rerun_modules() -> None:
    replaced = {}
    for module in map(sys.modules.__getitem__, _RERUN):
        before = dict(vars(module))
        importlib.reload(module)
        for name, old in before.items():
            if isinstance(old, type | FunctionType) and old is not vars(module)[name]:
                replaced[id(old)] = old, vars(module)[name]
    reducers = vars(ForkingPickler)["_extra_reducers"]
    reducers.update({new: reducers[old] for old, new in replaced.values() if old in reducers})
    # Whoever has imported the old classes by name gets the new ones.
    for module in list(sys.modules.values()):
        names = object.__getattribute__(module, "__dict__") if isinstance(module, type(sys)) else {}
        if not replaced.keys().isdisjoint(map(id, names.values())):
            names.update(
                {name: replaced[id(old)][1] for name, old in names.items() if id(old) in replaced}
            )
