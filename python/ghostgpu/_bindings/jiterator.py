"""torch.cuda.jiterator: the user's C++ function, compiled for the host."""

import ctypes
import functools
import hashlib
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from ghostgpu import _build
from ghostgpu._bindings.registry import binds

# The type that each dtype is computed in.
_TYPES = {
    torch.bool: "bool",
    torch.uint8: "uint8_t",
    torch.int8: "int8_t",
    torch.int16: "int16_t",
    torch.int32: "int32_t",
    torch.int64: "int64_t",
    torch.float16: "float",
    torch.bfloat16: "float",
    torch.float32: "float",
    torch.float64: "double",
    torch.complex64: "std::complex<float>",
    torch.complex128: "std::complex<double>",
}

# What device code can use without including anything.
_PRELUDE = """
#include <math.h>
#include <stdint.h>
#include <complex>
#define __device__
#define __host__
#define __forceinline__ inline
#define POS_INFINITY INFINITY
#define NEG_INFINITY (-INFINITY)
using std::complex;
template <class A, class B> auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) { return a < b || a != a ? b : a; }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
#line 1 "jiterator"
"""


def _loop_source(
    name: str, type_name: str, inputs: int, scalars: int, outputs: int, by_reference: bool
) -> str:
    arguments = [f"at({k})[i]" for k in range(inputs)] + [
        f"at({inputs})[{k}]" for k in range(scalars)
    ]
    results = [f"at({inputs + 1 + k})[i]" for k in range(outputs)]
    call = f"::{name}<{type_name}>({', '.join(arguments + results * by_reference)})"
    return f"""
        extern "C" void ghostgpu_loop(int64_t count, void* const* arrays) {{
          auto at = [=](int k) {{ return static_cast<{type_name}*>(arrays[k]); }};
          for (int64_t i = 0; i < count; i++) {call if by_reference else f"{results[0]} = {call}"};
        }}
    """


@functools.cache
def _compiled(source: str) -> int:
    """Return the loop's address."""
    from ghostgpu._compile import find_compiler

    cache = _build.cache_folder()
    library = cache / f"jiterator-{hashlib.sha256(source.encode()).hexdigest()[:24]}.so"
    if not library.is_file():
        with tempfile.TemporaryDirectory(dir=cache) as work:
            built = Path(work, "loop")
            flags = [
                "-x",
                "c++",
                "-std=c++17",
                "-O2",
                "-fwrapv",
                "-shared",
                "-fPIC",
                "-o",
                str(built),
                "-",
            ]
            done = subprocess.run(
                [*find_compiler(), *flags], input=source, capture_output=True, text=True
            )
            if done.returncode:
                raise RuntimeError(f"the jiterator function did not compile:\n{done.stderr}")
            built.replace(library)
    return ctypes.cast(ctypes.CDLL(str(library)).ghostgpu_loop, ctypes.c_void_p).value or 0


@binds("_cuda_jiterator_compile_and_launch_kernel")
def _launch(
    code: str,
    name: str,
    by_reference: bool,
    count: int,
    tensors: Sequence[torch.Tensor],
    scalars: Mapping[str, complex],
) -> torch.Tensor | tuple[torch.Tensor, ...]:
    devices = [tensor.device for tensor in tensors if tensor.is_cuda]
    if not devices:
        raise RuntimeError("jiterator needs at least one CUDA tensor")
    # Tensors with dimensions decide the dtype, unless a 0-dim one is of a higher kind.
    ranked = sorted(tensors, key=lambda tensor: tensor.dim() == 0)
    dtype = ranked[0].dtype
    for tensor in ranked:
        dtype = torch.result_type(
            torch.empty([0] * min(ranked[0].dim(), 1), dtype=dtype, device="meta"), tensor
        )
    if dtype not in _TYPES:
        raise NotImplementedError(
            f"ghostgpu's jiterator does not compute in {dtype}. Convert the inputs."
        )
    loop = _loop_source(name, _TYPES[dtype], len(tensors), len(scalars), count, by_reference)
    shape = torch.broadcast_shapes(*(tensor.shape for tensor in tensors))
    outputs = tuple(torch.empty(shape, dtype=dtype, device=devices[0]) for _ in range(count))
    torch.ops.ghostgpu.jiterator(
        [t.detach() for t in tensors],
        list(scalars.values()),
        outputs,
        _compiled(_PRELUDE + code + loop),
    )
    return outputs if count > 1 else outputs[0]
