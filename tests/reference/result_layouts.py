"""Print the dtype and strides of element-wise results for mixed operands, a JSON line each."""

import json
import sys
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1]))
from operands import cases, describe, moved

for chance in cases("layouts", 1500):
    shape = chance.shape(empty=False)
    a, b = (chance.tensor(chance.broadcastable(shape), chance.dtype()) for _ in range(2))
    operands = moved([a, b if chance.random() < 0.8 else chance.choice([2, 0.5])], "cuda")
    function = chance.choice([torch.add, torch.mul, torch.lt])
    # Integers this small are always within the core's limits.
    if max(a.numel(), b.numel()) < 60:
        name = f"{function.__name__} {describe(operands)}"
        print(json.dumps({"name": name, "result": describe(function(*operands))}))
