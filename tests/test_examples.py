"""The examples, on pretrained models, which the first run downloads."""

import re

import pytest
from processes import GHOSTGPU, ROOT, assert_no_false_alarm, run

pytestmark = pytest.mark.thorough


def output_of(name, **env):
    example = ROOT / "examples" / name
    assert "ghost" not in example.read_text().lower()
    done = run([*GHOSTGPU, "run", "--races", "error", example], **env)
    assert_no_false_alarm(done.stderr)
    return done.stdout


@pytest.mark.sweep
def test_gpt2_generates_the_cpus_tokens_and_learns():
    output = output_of("finetune_gpt2.py")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert "same tokens as on the CPU: True" in output
    assert losses[-1] < 0.6 * losses[0]


def test_resnet_agrees_with_the_cpu():
    output = output_of("classify_image.py", NVIDIA_TF32_OVERRIDE="0")
    assert "same class as on the CPU: True" in output
    assert float(output.split("logit: ")[1]) < 1e-3
