"""What a recording runs. Each program prints JSON lines that have a "name"."""

from typing import NamedTuple


class Program(NamedTuple):
    command: str  # a script in tests/, and its arguments
    tolerance: float = 0  # for its integers, as a share
    needs_values: bool = False  # it means nothing on a driver whose kernels do not run
    alone: bool = False  # another process on the card would disturb it
    replayed: bool = True


PROGRAMS = {
    "acceptance": Program("recording/acceptance.py", needs_values=True, alone=True),
    "times": Program("recording/times.py", alone=True, replayed=False),
    "steps": Program("recording/steps.py", needs_values=True, alone=True, replayed=False),
    "calls": Program("recording/calls.py 2 20", needs_values=True),
    "extreme items": Program("recording/edges.py", needs_values=True),
    "arithmetic": Program("recording/arithmetic.py", tolerance=1e-6, needs_values=True),
    "NCCL": Program("recording/nccl.py", needs_values=True),
    "cases": Program("recording/cases.py", needs_values=True),
    "draws": Program("recording/draws.py", needs_values=True),
    "training memory": Program(
        "reference/training_memory.py mlp convnet convnet_fp16 encoder gpt gpt_bf16", tolerance=0.01
    ),
    "operator outcomes": Program("reference/operator_outcomes.py float16,deterministic 1"),
    "operator memory": Program("reference/operator_memory.py"),
    "random operators": Program("reference/random_operators.py"),
    "allocator": Program("reference/allocator_walk.py 0 400"),
    "card choices": Program("reference/card_choices.py"),
    "device errors": Program("reference/device_errors.py"),
    "dtype errors": Program("reference/dtype_errors.py"),
    "shape errors": Program("reference/shape_errors.py"),
    "graph memory": Program("reference/graph_memory.py"),
    "hidden waits": Program("reference/hidden_waits.py"),
    "out of memory": Program("reference/out_of_memory.py"),
    "result layouts": Program("reference/result_layouts.py"),
}
