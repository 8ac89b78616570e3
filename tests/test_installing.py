"""Plain `pip install`, into a new environment that borrows this one's PyTorch."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from processes import ROOT, run

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.sweep,
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a checkout"),
]


@pytest.fixture
def repository(tmp_path):
    """The working tree, committed to a repository of its own."""
    folder = tmp_path / "source"
    listing = subprocess.check_output(
        ["git", "ls-files", "-coz", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in filter(lambda name: (ROOT / name).is_file(), listing.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ["init"], ["add", "."], ["commit", "-m", "test"]:
        run([*git, *command])
    return folder


def test_a_wheel_from_a_git_url_runs_the_demo(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    venv.create(tmp_path / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    # Optimising is most of a build's time, and the copy that the other tests use has that.
    unoptimised = "-Ccmake.build-type=None", "-Ccmake.define.GHOSTGPU_BASELINE=ON"
    run([*pip, "wheel", "--no-deps", *unoptimised, f"git+{repository.as_uri()}"])
    run([*pip, "--python", tmp_path / "env/bin/python", "install", *tmp_path.glob("*.whl")])
    shutil.rmtree(repository)
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
    assert (packages / "ghostgpu/bridge/bridge.hpp").exists()
    assert "accuracy" in run([tmp_path / "env/bin/ghostgpu", "demo"]).stdout
