"""Print the out-of-memory message for a few requests, one JSON line each."""

import json
import re

import torch

torch.cuda.set_per_process_memory_fraction(769 * 2**20 / torch.cuda.mem_get_info()[1])
kept = torch.empty(700 * 2**20 + 5, dtype=torch.uint8, device="cuda")
for size in (100 * 2**20 + 1, 2**40, 2**61):
    try:
        torch.empty(size, dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError as error:
        # The null driver has no context, and no list of processes.
        message = re.sub(r"capacity of .*(?=769)", "", str(error))
        print(json.dumps({"name": str(size), "message": message}))
