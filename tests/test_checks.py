"""Our own checks fail when they should."""

import shutil
import subprocess
import sys

import known_misses
import pytest
from processes import ROOT, run


def test_a_miss_that_appears_changes_or_goes_away_is_news():
    expected = {"same": "differs", "gone": "differs", "other": "not run"}
    found = {"same": "differs", "new": "not run", "other": "differs"}
    news = known_misses.changes(
        expected | {"untried": "differs"}, found, {*expected, "new", "fine"}
    )
    assert [line.split(":")[0] for line in news] == ["gone", "new", "other"]


def test_a_check_that_compares_nothing_does_not_agree(capsys, monkeypatch):
    monkeypatch.delenv("GHOSTGPU_UPDATE_MISSES", raising=False)
    assert known_misses.run_all("no such sweep", {"idle": lambda: 0, "busy": lambda: 3})
    assert "1 agree, 0 differ and 1 did not run" in capsys.readouterr().out


@pytest.mark.skipif(not shutil.which("nm"), reason="needs nm")
@pytest.mark.parametrize(
    ("user", "home", "complaint"),
    [
        ("stream", "memory", None),
        ("memory", "stream", "src/memory/user.c uses gg_home of src/stream/home.c"),
        ("cuda", "torch", "src/cuda/user.c uses gg_home"),
        ("elsewhere", "base", "src/elsewhere has no place"),
        ("base", "base", "nothing was checked"),
    ],
)
def test_the_layer_check(tmp_path, user, home, complaint):
    sources = {
        f"{user}/user.c": "void gg_home(void); void gg_user(void) { gg_home(); }",
        f"{home}/home.c": "void gg_home(void) {}",
    }
    objects = [tmp_path / "src" / f"{name}.o" for name in sources]
    for path, source in zip(objects, sources.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-xc", "-c", "-", "-o", path], input=source, text=True, check=True)
    done = run([sys.executable, ROOT / "scripts/layers.py", *objects], int(bool(complaint)))
    assert (complaint or "keep to the order") in done.stdout


def test_patching_what_pytorch_no_longer_has_names_it():
    source = "import torch, ghostgpu; del torch.cuda._is_in_bad_fork; ghostgpu.enable()"
    done = run([sys.executable, "-c", source], 1)
    assert "SetupError" in done.stderr and "torch.cuda._is_in_bad_fork" in done.stderr
