"""--compute, on a stand-in for a Mac's GPU."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from ghostgpu import _build
from processes import GHOSTGPU, emulated, finish, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a Mac has a real MPS in its place")
HERE = Path(__file__).parent
STAYING = "small", "thin", "float64", "two dtypes"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """What the program found without the option and with it, and what the latter said."""
    folder, package = tmp_path_factory.mktemp("computing"), _build.find_torch().folder
    library, prefixes = folder / "stand_in.so", (package, sys.base_prefix)
    flags = [
        flag
        for at in prefixes
        for flag in (f"-I{at}/include", f"-L{at}/lib", f"-Wl,-rpath,{at}/lib")
    ]
    source = ["-std=c++20", "-shared", "-fPIC", HERE / "stand_in.cpp"]
    subprocess.run(["c++", *source, *flags, "-ltorch_cpu", "-lc10", "-o", library], check=True)
    program = ["--", "env", f"LD_PRELOAD={library}", sys.executable, HERE / "program.py", library]
    both = [
        start([*GHOSTGPU, "run", "--races", "error", "--compute", name, *program, folder / name])
        for name in ("host", "mps")
    ]
    said = [finish(process).stderr for process in both]
    return torch.load(folder / "host"), torch.load(folder / "mps"), said[1]


def test_only_the_time_differs(runs):
    here, there, _ = runs
    for name, wanted in here.items():
        got = there[name]
        assert (got["figures"], got["offset"]) == (wanted["figures"], wanted["offset"]), name
        for ours, theirs in zip(got["values"], wanted["values"], strict=True):
            tolerance = 2e-3 if ours.dtype == torch.half else 1e-5
            assert (ours.double() - theirs).norm() <= tolerance * theirs.double().norm(), name
    failing = [name for name, found in there.items() if found["figures"][0]]
    assert failing == ["two dtypes", "two shapes", "past the card's memory"]


def test_large_work_goes_there_and_the_rest_stays(runs):
    here, there, said = runs
    assert not any(found["calls"] for found in here.values())
    assert not any(there[name]["calls"] for name in STAYING)
    for name in "product", "half product":
        assert sorted(there[name]["calls"]) == ["addmm", "mm", "mm"]
    assert there["batches"]["calls"] == ["bmm"] * 3
    assert there["in place"]["calls"] == ["addmm", "mm"]
    for name in "convolution", "half convolution":
        assert there[name]["calls"] == ["convolution", "convolution_backward"]
    for name in "attention", "half attention":
        assert {"mm", "addmm"} < set(there[name]["calls"])
    assert said.count("the host computes aten::mm in Double, because mps does not") == 1


@pytest.mark.parametrize(
    ("device", "status", "words"),
    [
        ("mps", 1, "cannot compute on mps"),
        ("gpu", 1, "cannot compute on gpu"),
        ("cuda", 2, "such as mps"),
    ],
)
def test_a_device_that_is_not_there_is_refused(device, status, words):
    assert words in emulated("", "--compute", device, status=status).stderr
