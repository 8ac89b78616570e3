"""NVTX annotations."""

import pytest
from torch.cuda import nvtx


def test_nvtx_mark_takes_only_text():
    assert nvtx.mark("here") is None
    with pytest.raises(TypeError):
        nvtx.mark(3)


def test_nvtx_range_push_and_pop_return_integers():
    # The values are nesting depths only while a profiler is attached.
    results = [nvtx.range_push("a"), nvtx.range_push("b")]
    results += [nvtx.range_pop(), nvtx.range_pop()]
    assert [type(result) for result in results] == [int] * 4
    with pytest.raises(TypeError):
        nvtx.range_push(3)


def test_nvtx_range_formats_its_message_and_closes_on_error(monkeypatch):
    log, push, pop = [], nvtx.range_push, nvtx.range_pop
    monkeypatch.setattr(nvtx, "range_push", lambda text: log.append(text) or push(text))
    monkeypatch.setattr(nvtx, "range_pop", lambda: log.append("pop") or pop())
    with pytest.raises(KeyError), nvtx.range("step {}", 4):
        raise KeyError
    assert log == ["step 4", "pop"]


def test_nvtx_range_decorates_a_function():
    @nvtx.range("double")
    def double(n):
        return 2 * n

    assert [double(1), double(2)] == [2, 4]
