"""The base class of torch.cuda.CUDAGraph: a capture in the core, and the pool that it allocates from."""

import threading
import warnings
import weakref
from typing import Any, ClassVar, NoReturn

import torch

from ghostgpu import _core
from ghostgpu._bindings.memory import Filter, Pool
from ghostgpu._bindings.registry import binds
from ghostgpu._bindings.runtime import failure
from ghostgpu._bindings.seeds import Seeds

_WRONG_THREAD = 908
_MODES = ("global", "thread_local", "relaxed")  # in the core's order


@binds("_cuda_isCurrentStreamCapturing")
def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and _core.capture_id(_core.current_stream(-1)) != 0


@binds("_graph_pool_handle")
def _new_pool() -> Pool:
    return _core.new_pool_id(True)


def _release(device: int, pools: list[Pool]) -> None:
    while pools:
        _core.release_pool(device, pools.pop())


@binds("_CUDAGraph")
class _CUDAGraph:
    _capturing: ClassVar[dict[int, "_CUDAGraph"]] = {}
    _recorded: object = None
    _origin: tuple[int, int] | None = None  # the stream on which the capture began
    _thread: int | None = None  # the only one that may end it
    _capture = 0
    _has_graph_exec = False

    def __new__(cls, keep_graph: bool = False, *args: object) -> Any:
        return super().__new__(cls)

    def __init__(self, keep_graph: bool = False, *args: object, **kwargs: object) -> None:
        self._deferred = keep_graph
        self._pools: list[Pool] = []
        self._seeds = Seeds()

    def capture_begin(self, pool: Pool | None = None, capture_error_mode: str = "global") -> None:
        if capture_error_mode not in _MODES:
            raise RuntimeError(
                "Unknown capture error mode. Expected `global`, `thread_local`, or `relaxed`, "
                f"got {capture_error_mode}"
            )
        if self._recorded is not None:
            raise RuntimeError(
                "This CUDAGraph instance already owns a captured graph. "
                "To capture a new graph, create a new instance."
            )
        torch.cuda.init()
        device, handle = stream = _core.current_stream(-1)
        if not handle:
            raise RuntimeError(
                "CUDA graphs must be captured on a non-default stream. "
                "(However, after capture, it's ok to replay them on the default stream.)"
            )
        pool = pool if pool and any(pool) else _core.new_pool_id(False)
        self._seeds.begin_capture(torch.cuda.default_generators[device], stream)
        _core.begin_capture(stream, _MODES.index(capture_error_mode))
        try:
            _core.begin_allocating(Filter.CAPTURE, device, pool)
        except BaseException:
            _core.end_capture(stream)
            raise
        self._origin, self._capture = stream, _core.capture_id(stream)
        self._capturing[self._capture] = self
        self._thread = None if capture_error_mode == "relaxed" else threading.get_ident()
        self._pools.append(pool)
        weakref.finalize(self, _release, device, self._pools).atexit = False

    def capture_end_pre(self) -> None:
        if not self._capture or self._origin is None or _core.current_stream(-1) != self._origin:
            raise RuntimeError("Capture must end on the same stream it began on.")
        device = self._origin[0]
        del self._capturing[self._capture]
        self._capture = 0
        _core.end_allocating(device, self._pools[0])
        try:
            recorded, size = _core.end_capture(self._origin)
            if self._thread not in (None, threading.get_ident()):
                raise failure(_WRONG_THREAD, "another thread has begun the capture")
            self._recorded = recorded
        except BaseException:
            _release(device, self._pools)
            raise
        finally:
            self._seeds.end_capture()
        if not size:
            warnings.warn(
                "The CUDA Graph is empty. This usually means that the graph was attempted to be "
                "captured on wrong device or stream.",
                stacklevel=3,
            )

    def capture_end_post(self) -> None:
        self._check_captured("capture_end")

    def capture_end(self) -> None:
        _CUDAGraph.capture_end_pre(self)
        self._has_graph_exec = not self._deferred

    def _check_captured(self, method: str) -> tuple[int, int]:
        if self._recorded is None or self._origin is None:
            raise RuntimeError(
                f"Called CUDAGraph::{method} without a preceding successful capture."
            )
        return self._origin

    def instantiate(self) -> None:
        self._check_captured("replay")
        self._has_graph_exec = True

    def replay(self) -> None:
        _core.replay(self._recorded, self._check_captured("replay")[0])

    def reset(self) -> None:
        if self._origin is not None and not self._capture:
            _release(self._origin[0], self._pools)
            self._seeds = Seeds()
        self._recorded, self._has_graph_exec = None, False

    def pool(self) -> Pool:
        self._check_captured("pool()")
        return self._pools[0]

    def pools(self) -> list[Pool]:
        self._check_captured("pools()")
        return list(self._pools)

    def _retain_pool(self, pool: Pool) -> None:
        if self._origin is not None and pool not in self._pools:
            _core.retain_pool(self._origin[0], pool)
            self._pools.append(pool)

    @classmethod
    def get_currently_capturing_graph(cls) -> "_CUDAGraph":
        capture = _core.capture_id(_core.current_stream(-1))
        if capture not in cls._capturing:
            raise RuntimeError("The current stream is not currently capturing.")
        return cls._capturing[capture]

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Recorded work draws when it is replayed, so any generator is safe as it is."""
        if generator.device.type != "cuda":
            raise RuntimeError("Expected a 'cuda' device type for generator")
        self._seeds.register(generator, _core.current_stream(-1))

    def _get_rng_state_buffers(self) -> list[torch.Tensor]:
        return []

    def enable_debug_mode(self) -> None:
        self._deferred = True

    def _no_driver(self, *args: object) -> NoReturn:
        raise NotImplementedError(
            "ghostgpu's graphs are not the CUDA driver's: they have no raw handle, dump or "
            "conditional nodes. Use a real GPU for these."
        )

    raw_cuda_graph = raw_cuda_graph_exec = set_raw_cuda_graph_exec = debug_dump = _no_driver
    begin_capture_to_if_node = begin_capture_to_while_node = _no_driver
