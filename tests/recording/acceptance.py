"""Print how each acceptance test ends, a JSON line each."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
import torch  # noqa: F401  once, for all the processes

FOLDER = Path(__file__).parents[1] / "acceptance"
SECONDS = 60


class Printer:
    def __init__(self):
        self.output = os.fdopen(os.dup(1), "w", buffering=1)  # pytest captures the original

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or (report.when == "setup" and not report.passed):
            why = str(report.longrepr).strip()[-200:] if report.longrepr else ""
            line = {"name": report.nodeid, "outcome": report.outcome, "why": why}
            print("\n" + json.dumps(line), file=self.output)


options = [
    "-c",
    os.devnull,
    f"--rootdir={FOLDER}",
    "--tb=native",
    "--assert=plain",
    "--import-mode=importlib",
]
options += ["-p", "no:ghostgpu", "-p", "no:cacheprovider"]
# Each file gets a process, forked before CUDA is used, so that a crash or a hang costs only its rest.
unfinished = []
for path in sorted(FOLDER.glob("test_*.py")):
    if not (child := os.fork()):
        signal.alarm(SECONDS)
        status = pytest.main([*options, str(path)], [Printer()])
        os._exit(status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED))
    if os.waitpid(child, 0)[1]:
        unfinished.append(path.name)
sys.exit(f"these did not finish: {' '.join(unfinished)}" if unfinished else 0)
