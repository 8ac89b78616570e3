"""Run PyTorch's own tests of CUDA, a file at a time, with no network and under caps.

usage: pytorch_suite.py TESTS RESULTS [FILE...]

TESTS is the folder info/test/test of conda-forge's pytorch=2.8.0=cpu_generic_py311_h63106fc_0.
RESULTS gets each file's outcomes. A test that has one there is not run again.

The tests are older than the PyTorch that runs them. So each failure is also tried on the reference,
and does not apply if it fails there at the same line, in the same words. misses/pytorch.toml has the causes of the
others. It exits with 1 if one of them is not there, or if under 95% of those that apply pass.
"""

import collections
import contextlib
import fcntl
import json
import os
import re
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import psutil
import tomllib
from reference import launcher

OF_CUDA = ["cuda", "cuda_multigpu", "cuda_primary_ctx", "autocast", "accelerator"]
OF_ANY_DEVICE = ["indexing", "view_ops", "tensor_creation_ops", "torch"]
DOWNLOADING = ["test_memory_snapshot"]
MOST_SECONDS, MOST_BYTES = 150, 8 << 30  # for a test: of the processor's time, and of memory
CAUSES = tomllib.loads(Path(__file__).with_name("misses").joinpath("pytorch.toml").read_text())
ON_REFERENCE = {"cause": "it fails in the same words on the reference", "applies": False}


def outcomes_in(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {name: rest for name, *rest in map(json.loads, lines)}


def note(path, name, outcome, why=""):
    with path.open("a") as file:
        print(json.dumps([name, outcome, why]), file=file)


def cause_of(name, key="tests"):
    return next((x for x in CAUSES["causes"] if re.search(x.get(key, "^$"), name)), None)


class Recorder:
    def __init__(self, path, failures=None):
        self.path, self.worst = Path(path), {}
        self.ours = outcomes_in(Path(failures)) if failures else None

    def is_wanted(self, item):
        name, file = self.name(item.nodeid), self.path.name.partition(".")[0]
        if self.ours is not None:
            return self.ours.get(name, [None])[0] == "failed" and not cause_of(name)
        is_of_cuda = file in OF_CUDA or item.cls.__name__.endswith("CUDA")
        return is_of_cuda and item.name not in DOWNLOADING

    def pytest_collection_modifyitems(self, items):
        done = outcomes_in(self.path)
        items[:] = [x for x in items if self.is_wanted(x) and self.name(x.nodeid) not in done]
        for item in items:
            if cause_of(item.nodeid, "left_out"):
                note(self.path, self.name(item.nodeid), "left out")
        items[:] = [item for item in items if not cause_of(item.nodeid, "left_out")]
        del items[1 if "primary_ctx" in self.path.name else len(items) :]

    def pytest_collectreport(self, report):
        if report.failed:
            note(self.path, "the file", "failed", str(report.longrepr)[-200:])

    def name(self, nodeid):
        return nodeid.partition("::")[2]

    def pytest_runtest_logstart(self, nodeid):
        note(self.path, self.name(nodeid), "crashed")

    def pytest_runtest_logreport(self, report):
        """Parts of a test have reports of their own, and the test's comes last."""
        name = self.name(report.nodeid)
        if name not in self.worst and (report.failed or report.skipped):
            crash = getattr(report.longrepr, "reprcrash", None)
            lines = re.findall(r"test_\w+\.py:(\d+): in", str(report.longrepr))[-1:]
            why = "".join(f"line {line}: " for line in lines) + (crash.message if crash else "")
            self.worst[name] = report.outcome, why.partition("To execute this")[0][:300].strip()
        if report.when == "teardown":
            note(self.path, name, *self.worst.get(name, ["passed"]))
            tidy_up()


def tidy_up():
    """Undo what some tests leave behind, with which all later ones would fail."""
    import torch

    if "ghostgpu" in sys.modules:
        sys.modules["ghostgpu"]._core.clear_sticky()
    if torch.cuda.is_initialized() and torch.cuda.get_per_process_memory_fraction(0) < 1:
        torch.cuda.set_per_process_memory_fraction(1.0, 0)
        torch._C._accelerator_setAllocatorSettings("expandable_segments:False")


def work(file, *results):
    import pytest
    from torch.testing._internal import common_mkldnn, common_utils

    # Later releases have renamed the one, and refuse the other bare.
    common_mkldnn.bf32_on_and_off = common_mkldnn.reduced_f32_on_and_off
    serial = common_utils.serialTest
    common_utils.serialTest = lambda it=True: it if callable(it) else serial(it)
    with socket.socket() as own:  # SIOCSIFFLAGS brings the new namespace's loopback up
        fcntl.ioctl(own, 0x8914, struct.pack("16sh22x", b"lo", 1))
    options = ["-q", "--tb=short", "-pno:cacheprovider", "-pno:ghostgpu", "--noconftest"]
    pytest.main([file, *options, f"--rootdir={Path(file).parent}"], [Recorder(*results)])


def supervise(command, results):
    """End the process, and those that it has started, if a test goes past a cap."""
    with results.with_suffix(".log").open("a") as log:
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, cwd=results.parent)
    size, since = None, (0.0, 0.0)
    while process.poll() is None:
        time.sleep(0.25)
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            now = sum(sum(each.cpu_times()[:2]) for each in family), time.monotonic()
            if size != (size := results.exists() and results.stat().st_size):
                since = now
            late = now[0] - since[0] > MOST_SECONDS or now[1] - since[1] > 4 * MOST_SECONDS
            if late or sum(each.memory_info().rss for each in family) > MOST_BYTES:
                for each in family:
                    each.kill()
                last = next(reversed(outcomes_in(results)), "the file")
                note(results, last, "too slow" if late else "too large")
    return process.returncode


def run_file(start, file, results, *failures):
    """After a crash another process goes on. The tests of contexts need one each."""
    command = ["unshare", "-rn", sys.executable, *start, os.path.abspath(__file__), "--work"]
    before = None
    while before != (before := len(outcomes_in(results))):
        status = supervise([*command, file, results, *failures], results)
        if not status and "primary_ctx" not in results.name:
            break
    return outcomes_in(results)


def words(why):
    return re.sub(r"0x\w+", "", why.partition("\n")[0])


def misses_of(name, file, folder):
    """Return how many tests pass, and the cause of each that does not."""
    results = folder / f"{name}.json"
    # On small cards, the tests of huge tensors skip themselves.
    cards = ["--gpus", "2xa100", "--races", "off", *["--memory", "4GiB"] * (name in OF_ANY_DEVICE)]
    ours = run_file(["-m", "ghostgpu", "run", *cards], file, results)
    counts, theirs = collections.Counter(outcome for outcome, _ in ours.values()), {}
    print(f"test_{name}.py: {dict(counts)}", flush=True)
    if counts["failed"] and launcher.AVAILABLE:
        theirs = run_file([launcher.__file__], file, folder / f"{name}.reference.json", results)
    causes = {}
    for test, (outcome, why) in ours.items():
        if outcome == "failed" and words(why) == words(theirs.get(test, "--")[1]) != "":
            causes[test] = ON_REFERENCE
        elif outcome not in ("passed", "skipped"):
            key = "left_out" if outcome == "left out" else "tests"
            listed = outcome in ("failed", "left out") and cause_of(test, key)
            causes[test] = listed or {"cause": f"NEW, {outcome}: {words(why)[:150]}"}
    return counts["passed"], causes


def main(tests, folder, *names):
    folder = Path(folder).absolute()
    folder.mkdir(exist_ok=True)
    passed, missed, by_cause = 0, 0, collections.defaultdict(list)
    for name in names or OF_CUDA + OF_ANY_DEVICE:
        file = Path(tests, f"test_{name}.py").absolute()
        count, causes = misses_of(name, file, folder)
        if not count:
            sys.exit(f"no test of {file} has passed. {folder / name}.log may say why")
        passed += count
        for test, cause in causes.items():
            missed += (applies := cause.get("applies", True))
            by_cause[not applies, cause["cause"]].append(test.split("::")[-1])
    for (is_excused, cause), listed in sorted(by_cause.items()):
        print(f"{len(listed)}{' do not apply' * is_excused}: {cause}\n    {' '.join(listed)}")
    print(f"{passed} of the {passed + missed} that apply pass")
    return any(cause.startswith("NEW") for _, cause in by_cause) or missed > passed / 19


if __name__ == "__main__":
    sys.exit(
        (work if sys.argv[1] == "--work" else main)(*sys.argv[1 + (sys.argv[1] == "--work") :])
    )
