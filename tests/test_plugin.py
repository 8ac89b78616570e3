"""The pytest plug-in, on a project of its own."""

import re
import sys

import pytest
from processes import run

CONFTEST = "import torch\nHAS_GPU = torch.cuda.is_available()\n"
TESTS = """
import pytest, torch
from conftest import HAS_GPU

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")

def test_cards():
    assert [torch.cuda.get_device_name(i) for i in range(2)] == ["Tesla T4"] * 2

def test_race_on_a_stream():
    x = torch.ones(4, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x.add_(1)

def test_race_of_the_host():
    buffer = torch.empty(4, pin_memory=True)
    buffer.copy_(torch.ones(4, device="cuda"), non_blocking=True)
    buffer.sum()

def test_bad_index():
    torch.ones(2, device="cuda")[torch.tensor([5], device="cuda")]

def test_usable_again():
    assert torch.ones(2, device="cuda").sum().item() == 2

@pytest.mark.ghostgpu_memory("64MiB")
def test_limited():
    assert torch.cuda.mem_get_info()[0] <= 64 << 20
    kept = torch.empty(40 << 20, dtype=torch.uint8, device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty_like(kept)

def test_whole_card_again():
    assert torch.cuda.get_device_properties(0).total_memory > 14 << 30
    torch.empty(13 << 30, dtype=torch.uint8, device="cuda")

@pytest.mark.ghostgpu_memory("lots")
def test_bad_marker():
    pass
"""


@pytest.fixture
def outcomes(tmp_path, monkeypatch):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_it.py").write_text(TESTS)
    monkeypatch.chdir(tmp_path)

    def run_tests(*options, status):
        command = [sys.executable, "-m", "pytest", "-rfE", "--strict-markers", *options]
        return run(command, status, PYTEST_XDIST_WORKER="", COLUMNS=200)

    return run_tests


def test_it_does_nothing_unless_asked(outcomes):
    output = outcomes(status=0).stdout
    assert "8 skipped" in output
    assert "emulated" not in output


@pytest.mark.parametrize("way", ["option", "setting and xdist"])
def test_each_failure_stays_with_its_test(way, outcomes, tmp_path):
    if way != "option":
        (tmp_path / "pyproject.toml").write_text('[tool.pytest.ini_options]\nghostgpu = "2xt4"\n')
    options = ["--ghostgpu", "2xt4"] if way == "option" else ["-n", "2"]
    output = outcomes(*options, status=1).stdout
    assert dict(re.findall(r"^(?:FAILED|ERROR) test_it.py::(\w+) - ([\w.]+)", output, re.M)) == {
        "test_race_on_a_stream": "ghostgpu.RaceError",
        "test_race_of_the_host": "ghostgpu.RaceError",
        "test_bad_index": "torch.AcceleratorError",
        "test_bad_marker": "Failed",
    }
    assert "3 failed, 4 passed, 1 error" in output


def test_an_unknown_card_is_a_usage_error(outcomes):
    assert "a100" in outcomes("--ghostgpu", "a1000", status=4).stderr
