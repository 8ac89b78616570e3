"""The misses that a sweep is known to have. It fails when one appears, and when one goes away.

misses/VERSION.json has a list for each way of running a sweep with that version of PyTorch. A later
version is held to the latest list before it. With GHOSTGPU_UPDATE_MISSES=1 a run rewrites its list.
"""

import fcntl
import json
import os
from pathlib import Path

import torch

FOLDER = Path(__file__).with_name("misses")
DIFFERS, NOT_RUN = "differs", "not run"


def _numbers(version):
    return tuple(map(int, version.split(".")[:2]))


def _update(sweep, found, tried):
    path = FOLDER / "{}.{}.json".format(*_numbers(torch.__version__))
    with open(path, "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        lists = json.loads(file.read() or "{}")
        lists[sweep] = {n: k for n, k in lists.get(sweep, {}).items() if n not in tried} | found
        file.truncate(0)
        file.write(json.dumps(lists, indent=1, sort_keys=True) + "\n")


def known(sweep):
    paths = sorted(FOLDER.glob("*.json"), key=lambda path: _numbers(path.name), reverse=True)
    earlier = [path for path in paths if _numbers(path.name) <= _numbers(torch.__version__)]
    lists = [json.loads(path.read_text()) for path in earlier or paths]
    return next((each[sweep] for each in lists if sweep in each), {})


def changes(expected, found, tried):
    """Both map a name to the kind of its miss. Of `expected`, only what was tried counts."""
    return [
        f"{name}: {found.get(name, 'agrees')}, where the list has {expected.get(name, 'agrees')}"
        for name in sorted(tried)
        if expected.get(name) != found.get(name)
    ]


def is_anything_new(sweep, found, tried):
    """Print the counts, and each difference from the list."""
    assert tried, f"{sweep}: nothing was tried"
    if os.environ.get("GHOSTGPU_UPDATE_MISSES") == "1":
        _update(sweep, found, tried)
    kinds = list(found.values())
    print(
        f"{sweep}: of {len(tried)}, {len(tried) - len(found)} agree, "
        f"{len(kinds) - kinds.count(NOT_RUN)} differ and {kinds.count(NOT_RUN)} did not run"
    )
    news = changes(known(sweep), found, tried)
    print(*(f"NEW {sweep}: {line}\n" for line in news), sep="", end="", flush=True)
    return bool(news)


def run_all(sweep, checks):
    """`checks` maps a name to a function that returns how many samples it has compared."""
    found = {}
    for name, check in checks.items():
        torch.manual_seed(0)
        try:
            if not check():
                found[name] = NOT_RUN
        except Exception as error:
            found[name] = DIFFERS
            print(
                f"{name}: {type(error).__name__}: {' '.join(str(error).split())[:200]}", flush=True
            )
    return is_anything_new(sweep, found, checks)
