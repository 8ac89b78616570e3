import signal
import sys

import pytest
from processes import GHOSTGPU, emulated, finish, python, run, start

SHOW_ARGUMENTS = "import sys; print(__name__, sys.argv[1:])"


@pytest.mark.parametrize("form", ["script", "module", "command"])
def test_the_program_gets_its_own_arguments(form, tmp_path):
    script = tmp_path / "my program.py" if form == "script" else tmp_path / "program.py"
    script.write_text(SHOW_ARGUMENTS)
    program = {
        "script": [script],
        "module": ["-m", "program"],
        "command": ["--", sys.executable, script],
    }[form]
    arguments = ["--gpus", "4", "--", "-h", "a b", "$HOME"]
    done = run(
        [*GHOSTGPU, "run", "--gpus=t4", "--races", "off", *program, *arguments], PYTHONPATH=tmp_path
    )
    assert (done.stdout, done.stderr) == (f"__main__ {arguments}\n", "")


def test_the_exit_status_and_signals_are_the_programs():
    run([*GHOSTGPU, "run", "--", *python("raise SystemExit(7)")], status=7)
    process = start(
        [*GHOSTGPU, "run", "--", *python("import time; print(flush=True); time.sleep(60)")]
    )
    process.stdout.readline()
    process.terminate()
    finish(process, -signal.SIGTERM)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a command"),
        (["run"], "name a script"),
        (["run", "--"], "name a script"),
        (["run", "missing.py"], "there is no script 'missing.py'"),
        (["run", "--gpus", "a1000", "-m", "this"], "Did you mean 'a100'?"),
        (["run", "--gpus", "", "-m", "this"], "gpus is empty"),
        (["run", "--memory", "lots", "-m", "this"], "'lots' is not a size"),
        (["run", "--races", "maybe", "-m", "this"], "invalid choice"),
        (["run", "--colour", "-m", "this"], "--colour"),
        (["demo", "--gpus", "65"], "from 1 to 64"),
    ],
)
def test_a_usage_error_exits_2_and_says_why(arguments, message):
    done = run([*GHOSTGPU, *arguments], status=2)
    assert message in done.stderr
    assert not done.stdout


def test_a_missing_command_exits_as_a_shell_would():
    assert "cannot run" in run([*GHOSTGPU, "run", "--", "no-such-command"], status=127).stderr


def test_children_inherit_the_chosen_cards_and_nothing_is_printed():
    source = """
        import subprocess, sys
        child = "import torch; print(torch.cuda.get_device_name(), torch.cuda.mem_get_info()[0] >> 20)"
        subprocess.run([sys.executable, "-W", "error", "-c", child], check=True)
        print(torch.cuda.device_count())
    """
    done = emulated(
        source, "--gpus", "A100, 2 x 4090", "--memory", "1.5GiB", CUDA_VISIBLE_DEVICES="2,0"
    )
    assert (done.stdout, done.stderr) == ("NVIDIA GeForce RTX 4090 1536\n2\n", "")


def test_an_existing_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs'); MARK = 5")
    source = "import sitecustomize; print(sitecustomize.MARK, torch.cuda.is_available())"
    # Once for the command, and once for the program that it becomes.
    assert emulated(source, PYTHONPATH=tmp_path).stdout.endswith("theirs\n5 True\n")


def test_cards_lists_all_and_marks_estimates():
    rows = {
        row.split()[0]: row for row in run([*GHOSTGPU, "cards"]).stdout.splitlines() if row.strip()
    }
    assert {"t4", "v100", "a100-40gb", "b200", "rtx5090"} <= rows.keys()
    assert "~" in rows["v100"]
    assert "~" not in rows["a100"]


def test_the_demo_learns():
    output = run([*GHOSTGPU, "demo", "--races", "error"]).stdout
    assert "cuda:1" in output
    assert float(output.split("accuracy ")[1].split("%")[0]) > 95
