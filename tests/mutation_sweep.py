"""Compare how changed calls end, in success or in a type of exception, with PyTorch's own CUDA code.

usage: mutation_sweep.py CALLS [CARD [PATTERN]]     CALLS is for each operator.
It lists each call that differs, and exits with 1 if they are not the known ones. With a pattern
only their operators count, so that PyTorch may change its samples.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import known_misses
from reference.compare import HERE, commands


def outcomes(command, *arguments):
    """Return each call's outcome and message. After a crash the script goes on with the next."""
    found = {}
    while True:
        script = [HERE / "mutated_calls.py", *arguments, next(reversed(found), "")]
        done = subprocess.run([*command, *script], capture_output=True, text=True, errors="replace")
        lines = [line.split("\t") for line in done.stdout.splitlines() if line.startswith("call\t")]
        found |= {name: (rest[0] or "crash", "".join(rest[1:])) for _, name, *rest in lines}
        if not lines or lines[-1][2]:
            assert found and not done.returncode, done.stderr[-2000:]
            return found


def is_anything_new(sweep, wanted, got, is_whole):
    assert wanted.keys() == got.keys()
    missed = [name for name in wanted if wanted[name][0] != got[name][0]]
    for name in missed:
        print(f"{name}: {' '.join(got[name])}; the reference has {' '.join(wanted[name])}")
    print(f"{len(wanted) - len(missed)} of {len(wanted)} calls agree")
    if is_whole:
        found = {name: f"{got[name][0]}, and not {wanted[name][0]}" for name in missed}
        return known_misses.is_anything_new(sweep, found, wanted)
    found = {name.split()[0]: known_misses.DIFFERS for name in missed}
    return known_misses.is_anything_new(sweep, found, {name.split()[0] for name in wanted})


if __name__ == "__main__":
    calls, card, pattern = [*sys.argv[1:], *["a100", ""][len(sys.argv) - 2 :]]
    os.environ["MUTATION_SEED"] = card
    with ThreadPoolExecutor(2) as pool:
        sides = pool.map(lambda command: outcomes(command, calls, pattern), commands(card))
        sys.exit(is_anything_new(f"{calls} changed calls on {card}", *sides, not pattern))
