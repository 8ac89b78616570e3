"""Record what a real card does, or compare ghostgpu with such a recording.

A recording is gzipped JSON: "version", "machine", and for each of "programs" its "lines", its
"seconds" and, if it did not finish, an "error". Making one needs only PyTorch.
"""

import argparse
import contextlib
import gzip
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from recording.programs import PROGRAMS
from reference.compare import distance

VERSION = 1
TESTS = Path(__file__).parents[1]
SECONDS, SECONDS_ALONE = 460, 240  # for all, and for each program that has the card to itself
SHOWN = 10


def say(text):
    print(text, file=sys.stderr, flush=True)


def run(launcher, command, seconds):
    """Keep what it has printed, also if it fails or takes too long."""
    script, *arguments = command.split()
    started, error = time.monotonic(), None
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                [*launcher, "-u", TESTS / script, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                start_new_session=True,
            )
        try:
            if process.wait(seconds):
                last = err.read_text(errors="replace").strip().rpartition("\n")[2]
                error = last[:200] or f"exit status {process.returncode}"
        except subprocess.TimeoutExpired:
            error = "out of time"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        printed = out.read_text(errors="replace").split("\n")[:-1]
    lines = [json.loads(line) for line in printed if line.startswith('{"name"')]
    return {"lines": lines, "seconds": round(time.monotonic() - started), "error": error}


def run_all(launcher, names, deadline):
    def run_one(name):
        program = PROGRAMS[name]
        left = deadline and max(deadline - time.monotonic(), 0)
        seconds = min(left, SECONDS_ALONE) if deadline and program.alone else left
        result = run(launcher, program.command, seconds)
        ending = f", then: {result['error']}" if result["error"] else ""
        say(f"{name}: {len(result['lines'])} lines in {result['seconds']} s{ending}")
        return name, result

    results = dict(run_one(name) for name in names if PROGRAMS[name].alone)
    with ThreadPoolExecutor(min(os.cpu_count(), 4)) as pool:
        return results | dict(pool.map(run_one, [name for name in names if name not in results]))


def record(path, names, over_reference):
    launcher = [sys.executable, *[TESTS / "reference/launcher.py"] * over_reference]
    deadline = time.monotonic() + SECONDS
    if path.exists() or not os.access(path.parent, os.W_OK):
        sys.exit(f"{path} exists, or cannot be written. Name another file")
    found = run(launcher, "recording/machine.py", 120)
    if found["error"]:
        sys.exit(found["error"])
    (machine,) = found["lines"]
    if machine.pop("emulated"):
        sys.exit("these cards are ghostgpu's. Record without it, on a real one")
    programs = run_all(launcher, names, deadline)
    document = {"version": VERSION, "machine": machine, "programs": programs}
    path.write_bytes(gzip.compress(json.dumps(document).encode(), mtime=0))
    say(f"wrote {path}, {path.stat().st_size >> 10} KiB")
    return 0


def differs(wanted, got, tolerance):
    if isinstance(wanted, float) and isinstance(got, float):
        is_close = math.isclose(wanted, got, rel_tol=tolerance, abs_tol=tolerance)
        return not (is_close or (math.isnan(wanted) and math.isnan(got)))
    if isinstance(wanted, list) and any(isinstance(item, float | list) for item in wanted):
        is_alike = isinstance(got, list) and len(wanted) == len(got)
        return not is_alike or any(map(differs, wanted, got, [tolerance] * len(got)))
    return wanted != got and (got is None or distance(wanted, got) > tolerance)


def differences(recorded, replayed, tolerance):
    """Lines of one name are paired in order. A line's "why" is for its reader."""
    ours = {}
    for line in replayed:
        ours.setdefault(line["name"], []).append(line)
    for wanted in recorded:
        if not ours.get(wanted["name"]):
            yield f"{wanted['name']}: ghostgpu gave nothing"
            continue
        got, allowed = ours[wanted["name"]].pop(0), wanted.get("tolerance", tolerance)
        keys = [k for k in wanted if k != "why" and differs(wanted[k], got.get(k), allowed)]
        if keys:
            key = keys[0]
            yield f"{wanted['name']}: {key} is {got.get(key)!s:.99}, recorded {wanted[key]!s:.99}"


def read(path):
    try:
        document = json.loads(gzip.decompress(path.read_bytes()))
        version = document["version"]
    except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path} is not a recording: {error}")
    if version != VERSION:
        sys.exit(f"{path} has version {version}, and this checkout reads version {VERSION}")
    return document


def has_run(line):
    return not str(line.get("outcome", "")).startswith(("not run", "skipped"))


def compare(path, names, gpus, shown):
    document = read(path)
    machine, recorded = document["machine"], document["programs"]
    options = ["--gpus", gpus or ",".join(machine["cards"])]
    if not machine["computes"]:  # the null driver has no context, and only an A100's name
        options += ["--memory", str(machine["total_bytes"])]
    launcher = [sys.executable, "-m", "ghostgpu", "run", *options, "--", sys.executable]
    found = run(launcher, "recording/machine.py", None)
    if found["error"]:
        sys.exit(f"{found['error']}\nIf the card is not known, name the nearest with --gpus")
    for key, value in machine.items():
        if found["lines"][0][key] != value and key != "computes":
            print(f"machine: {key} is {found['lines'][0][key]}, recorded {value}")

    def excuse(name):
        if not recorded.get(name, {}).get("lines"):
            return "the recording has nothing of it"
        if not PROGRAMS[name].replayed:
            return "ghostgpu does not predict it"
        return (
            PROGRAMS[name].needs_values
            and not machine["computes"]
            and "its driver computes nothing"
        )

    replayed, total = run_all(launcher, [name for name in names if not excuse(name)], None), 0
    for name in names:
        if name not in replayed:
            print(f"{name}: not compared, because {excuse(name)}")
            continue
        lines = list(filter(has_run, recorded[name]["lines"]))
        found = list(differences(lines, replayed[name]["lines"], PROGRAMS[name].tolerance))
        left_out, error = len(recorded[name]["lines"]) - len(lines), recorded[name]["error"]
        notes = f", and {left_out} did not run" * bool(
            left_out
        ) + f"; cut short by: {error}" * bool(error)
        print(f"{name}: {len(lines) - len(found)} of {len(lines)} agree{notes}")
        print(*(f"  {ascii(text)[1:-1]}\n" for text in found[:shown]), sep="", end="")
        total += len(found)
    if not replayed:
        sys.exit("nothing could be compared")
    print(f"{total} differences" + (". --all lists every one" if shown and total > shown else ""))
    return int(total > 0)


def main():
    parser = argparse.ArgumentParser("scripts/record", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path("recording.json.gz"))
    parser.add_argument("--compare", action="store_true", help="replay the file on ghostgpu")
    parser.add_argument("--reference", action="store_true", help="record the null driver")
    parser.add_argument("--only", action="append", choices=PROGRAMS, metavar="PROGRAM")
    parser.add_argument("--gpus", help="compare with these cards, not the recorded ones")
    parser.add_argument("--all", action="store_true", help="list every difference")
    options = parser.parse_args()
    names = options.only or list(PROGRAMS)
    if options.compare:
        return compare(options.file, names, options.gpus, None if options.all else SHOWN)
    return record(options.file, names, options.reference)


sys.exit(main())
