"""Compare the dtypes, strides and errors of op_db's samples with PyTorch's own CUDA code.

usage: reference_sweep.py DTYPE,... SAMPLES
It exits with 1 if the misses are not the known ones.
"""

import sys

import known_misses
from reference.compare import figures


def sweep(kind, samples, pairs):
    found, tried = {}, []
    for wanted, got in pairs:
        name, _, own_kind = wanted["name"].rpartition(" ")
        if own_kind != kind:
            continue
        tried.append(name)
        if wanted["outcomes"] != got["outcomes"]:
            found[name] = known_misses.DIFFERS
            ours, theirs = (
                f"{line['outcomes']:.80} {max(line['why'], default='')}" for line in (got, wanted)
            )
            print(f"{name}: {ours}; the reference has {theirs}")
        elif not wanted["why"]:
            found[name] = known_misses.NOT_RUN
    return known_misses.is_anything_new(f"the reference in {kind}, {samples} samples", found, tried)


if __name__ == "__main__":
    kinds, samples = sys.argv[1:]
    pairs = figures("operator_outcomes.py", kinds, samples)
    sys.exit(any([sweep(kind, samples, pairs) for kind in kinds.split(",")]))  # noqa: C419
