"""The base classes of torch.cuda.Stream and torch.cuda.Event, and the current stream."""

from typing import Any

import torch

from ghostgpu import _core
from ghostgpu._bindings.registry import binds
from ghostgpu._bindings.runtime import failure

_CUDA = 1  # c10::DeviceType
_HIGHEST_PRIORITY = -3
_INVALID_HANDLE = 400


def pair(stream: torch.Stream) -> tuple[int, int]:
    """Return the stream as the core's functions take it."""
    return stream.device_index, stream.stream_id


def _fields(device: int, handle: int) -> tuple[int, int, int]:
    return handle, device, _CUDA


@binds("_CudaStreamBase")
class _CudaStreamBase(torch.Stream):
    def __new__(
        cls,
        priority: int = 0,
        stream_id: int = 0,
        device_index: int = 0,
        device_type: int = 0,
        stream_ptr: int | None = None,
    ) -> Any:
        torch.cuda.init()
        if stream_ptr is not None:
            if priority:
                raise RuntimeError("Priority was explicitly set for a external stream")
            device_index, stream_id = _core.get_device(), stream_ptr
        elif not device_type:
            device_index, stream_id = _core.pooled_stream(_core.get_device(), priority)
        create: Any = torch.Stream.__new__
        return create(cls, stream_id=stream_id, device_index=device_index, device_type=_CUDA)

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    @property
    def cuda_stream(self) -> int:
        return self.stream_id

    @property
    def priority(self) -> int:
        return _core.stream_priority(pair(self))

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, _HIGHEST_PRIORITY


@binds("_CudaEventBase")
class _CudaEventBase(torch.Event):
    _event: object = None  # made when it is first recorded or shared
    _device: int | None = None
    _timed: bool
    _external: bool
    _interprocess: bool
    cuda_event = 0

    def __new__(
        cls,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> Any:
        create: Any = torch.Event.__new__
        event = create(cls, "cuda", enable_timing=enable_timing)
        event._timed, event._external, event._interprocess = enable_timing, external, interprocess
        return event

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    @property
    def device(self) -> torch.device | None:  # type: ignore[override]
        return None if self._device is None else torch.device("cuda", self._device)

    @property
    def event_id(self) -> int:  # type: ignore[override]
        return self.cuda_event

    def _create(self, device: int) -> None:
        if self._event is None:
            self._event, self.cuda_event = _core.create_event(self._external)
            self._device = device

    def record(self, stream: Any = None) -> None:
        self._create(stream.device_index)
        if self._device != stream.device_index:
            raise RuntimeError(
                f"Event device {self._device} does not match recording stream's device {stream.device_index}."
            )
        _core.record_event(self._event, pair(stream))

    def wait(self, stream: Any = None) -> None:
        if self._event is not None:
            _core.wait_event(self._event, pair(stream))

    def query(self) -> bool:
        return self._event is None or _core.query_event(self._event)

    def synchronize(self) -> None:
        if self._event is not None:
            _core.synchronize_event(self._event)

    def elapsed_time(self, other: Any) -> float:
        if not (self._timed and other._timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._event is None or other._event is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not (self.query() and other.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        if self._device != other._device:
            raise failure(_INVALID_HANDLE, "the two events are of different devices")
        return _core.elapsed_time(self._event, other._event)

    def ipc_handle(self) -> bytes:
        if not self._interprocess or self._timed:
            raise failure(
                _INVALID_HANDLE, "a shared event needs interprocess=True and enable_timing=False"
            )
        self._create(_core.get_device())
        return _core.share_event(self._event)

    @classmethod
    def from_ipc_handle(cls, device: Any, ipc_handle: bytes) -> Any:
        torch.cuda.init()
        event = cls(interprocess=True)
        event._create(torch.cuda._utils._get_device_index(device, optional=True))
        _core.receive_event(event._event, ipc_handle)
        return event


@binds("_cuda_getCurrentStream")
def _current_stream(device: int) -> tuple[int, int, int]:
    return _fields(*_core.current_stream(device))


@binds("_cuda_getCurrentRawStream")
def _current_raw_stream(device: int) -> int:
    return _core.current_stream(device)[1]


@binds("_cuda_getDefaultStream")
def _default_stream(device: int) -> tuple[int, int, int]:
    return _external_stream(0, device)


@binds("_cuda_getStreamFromExternal")
def _external_stream(handle: int, device: int) -> tuple[int, int, int]:
    return _fields(_core.current_stream(device)[0], handle)


@binds("_cuda_setStream")
def _set_stream(stream_id: int, device_index: int, device_type: int) -> None:
    _core.set_stream((device_index, stream_id))
    _core.exchange_device(device_index)


@binds("_cuda_sleep")
def _sleep(cycles: int) -> None:
    nanoseconds = cycles * 1_000_000 // torch.cuda.get_device_properties().clock_rate
    _core.delay(_core.current_stream(-1), max(nanoseconds, 0))


@binds("_cuda_set_sync_debug_mode")
def _set_sync_debug_mode(mode: int) -> None:
    if mode not in (0, 1, 2):
        raise RuntimeError("invalid value of debug_mode, expected one of 0,1,2")
    _core.set_sync_debug_mode(mode)


binds("_cuda_get_sync_debug_mode")(_core.get_sync_debug_mode)
