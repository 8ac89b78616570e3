"""Starting programs as a user would."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
GHOSTGPU = [sys.executable, "-m", "ghostgpu"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
_KEPT = ("GHOSTGPU_CACHE", "GHOSTGPU_UPDATE_MISSES")


def plain_environment(**extra):
    """Return this environment as it was before ghostgpu was enabled."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "NVCC_APPEND_FLAGS")
        and (name in _KEPT or not name.startswith("GHOSTGPU_"))
    }
    for name in kept.keys() & {"PATH", "LD_LIBRARY_PATH"}:
        kept[name] = re.sub(r"^[^:]*/ghostgpu/_nvidia/\w+:?", "", kept[name])
    return kept | {name: str(value) for name, value in extra.items()}


def start(command, **env):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(command, env=plain_environment(**env), text=True, **pipes)


def finish(process, status=0, seconds=600):
    """Wait, and check the exit status unless that is None."""
    try:
        stdout, stderr = process.communicate(timeout=seconds)
    finally:
        process.kill()
    assert status in (None, process.returncode), (
        f"exit {process.returncode}\n{stdout[-2000:]}\n{stderr[-3000:]}"
    )
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(command, status=0, **env):
    return finish(start(command, **env), status)


def assert_no_false_alarm(errors):
    assert not re.search("undefined on a card|ghostgpu: .*race|nanobind: leaked", errors), errors[
        -3000:
    ]


def nvcc(source, folder, *options, target="sm_80"):
    """Build a program in a run, and return its path."""
    compiler, program = [*GHOSTGPU, "run", "--", "nvcc"], folder / source.stem
    if run([*compiler, "--version"], None).returncode:
        pytest.skip("needs nvcc")
    run([*compiler, f"-arch={target}", source, "-o", program, *options])
    return program


def python(source):
    return [sys.executable, "-c", textwrap.dedent(source)]


def emulated(source, *options, status=0, **env):
    """Run source, with torch imported, under `ghostgpu run`."""
    return run(
        [*GHOSTGPU, "run", *options, "--", *python("import torch\n" + textwrap.dedent(source))],
        status,
        **env,
    )


def fit(folder, source, *options, status=0, arguments=(), **env):
    script = folder / "train <me>.py"
    script.write_text(textwrap.dedent(source))
    return run([*GHOSTGPU, "fit", *options, script, *arguments], status, **env)


def verdict(folder, source, *options, gpus="t4", **named):
    return json.loads(fit(folder, source, "--json", "--gpus", gpus, *options, **named).stdout)


def torchrun(ranks, *program, meeting=("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0")):
    options = ["--gpus", str(ranks), "--races", "error", "-m", "torch.distributed.run"]
    launch = [f"--nproc-per-node={ranks}", "--local-addr=127.0.0.1", *meeting]
    return [*GHOSTGPU, "run", *options, *launch, *program]


# Source for `emulated`. A process inherits its parent's ru_maxrss, but not this.
HOST_PEAK = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024"
