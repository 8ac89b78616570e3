"""The two words on the device in which a graph keeps a generator's seed and offset.

Our graphs draw when they are replayed, and need none. These are for the memory figures.
"""

import weakref

from ghostgpu import _core
from ghostgpu._bindings.registry import TORCH_VERSION

_ARE_SHARED = TORCH_VERSION < 212  # by all the graphs of a generator; later each has its own
_MOST_GENERATORS = 8  # later releases make room for these, and give back what is not used


class _Pair:
    def __init__(self, stream: tuple[int, int]) -> None:
        for _ in "seed", "offset":
            weakref.finalize(self, _core.free, _core.allocate(stream, 8)).atexit = False


_shared: weakref.WeakValueDictionary[object, _Pair] = weakref.WeakValueDictionary()


class Seeds:
    """Those of one graph."""

    def __init__(self) -> None:
        self._pairs: list[_Pair] = []

    def register(self, generator: object, stream: tuple[int, int]) -> None:
        if _ARE_SHARED:
            self._pairs.append(_shared.get(generator) or _Pair(stream))
            _shared[generator] = self._pairs[-1]

    def begin_capture(self, default_generator: object, stream: tuple[int, int]) -> None:
        self.register(default_generator, stream)
        if not _ARE_SHARED:
            self._pairs = [_Pair(stream) for _ in range(_MOST_GENERATORS)]
            _core.generators_kept()

    def end_capture(self) -> None:
        if not _ARE_SHARED:
            del self._pairs[_core.generators_kept() :]
