"""`fit` and `run --dry` over the folder of a real run, which then goes on."""

import re
import shutil
import signal
from pathlib import Path

import pytest
from overlay.snapshots import added, snapshot
from processes import GHOSTGPU, run

pytestmark = pytest.mark.thorough
SCRIPT = Path(__file__).with_name("trainers.py")


# At a width of 16 nothing is skipped, and the weights of a dry run are real.
@pytest.mark.parametrize(
    ("library", "width"),
    [
        ("transformers", "384"),
        pytest.param("lightning", "16", marks=pytest.mark.sweep),
        pytest.param("transformers", "16", marks=pytest.mark.sweep),
        pytest.param("lightning", "384", marks=pytest.mark.sweep),
    ],
)
def test_a_real_run_resumes_after_dry_ones(here, library, width):
    pytest.importorskip({"transformers": "accelerate"}.get(library, library))

    def train(command, steps, *flags, status=0):
        done = run(
            [*GHOSTGPU, *command.split(), SCRIPT, library, str(steps), width, *flags], status
        )
        return re.search(r"began (\d+) (\S+)", done.stdout).groups()

    train("run", 2)
    before = snapshot(here / "out")
    shutil.copytree("out", "../out")
    assert train("fit", 9)[0] == "0"
    assert train("run --dry", 5, "resume")[0] == "2"
    if width != "16":
        assert train("fit", 9, "resume")[0] == "2"
        assert train("run --dry", 3)[0] == "0"
        train("fit", 9, "die", status=3)
    train("run --dry", 5, "resume", "die", status=-signal.SIGKILL)
    assert added(here / "out", before) == []
    assert not list(here.rglob("lightning_logs/**/*.ckpt"))

    step, total = train("run", 3, "resume")
    assert (step, float(total)) == ("2", pytest.approx(saved_total(here / "../out")))


def saved_total(folder):
    import safetensors.torch
    import torch

    if (folder / "last.ckpt").exists():
        weights = torch.load(folder / "last.ckpt", "cpu")["state_dict"]
    else:
        weights = safetensors.torch.load_file(folder / "checkpoint-2/model.safetensors")
    return sum(each.double().sum().item() for each in weights.values())
