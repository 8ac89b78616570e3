"""Print what depends on the card: the attention kernel for many calls, and cuBLAS's workspace."""

import itertools
import json

import torch

torch.cuda.reset_peak_memory_stats(torch.cuda.current_device())
torch.ones(2, 2, device="cuda") @ torch.ones(2, 2, device="cuda")
print(json.dumps({"name": "workspace", "peak": torch.cuda.max_memory_allocated()}))

DTYPES = torch.float16, torch.bfloat16, torch.float32, torch.float64
FEATURES = (64, 64), (20, 20), (64, 32), (128, 128), (208, 208), (256, 256), (320, 320)
KINDS = (
    "plain",
    "causal",
    "causal, longer keys",
    "mask",
    "grouped",
    "dropout",
    "even dropout",
    "decode",
    "one key",
)

for dtype, (features, of_value), kind, grad in itertools.product(
    DTYPES, FEATURES, KINDS, (False, True)
):
    queries = 1 if kind == "decode" else 16
    keys = {"causal, longer keys": 32, "one key": 1}.get(kind, 16)
    shared = 2 if kind == "grouped" else 4
    query, key, value = (
        torch.empty(2, *sizes, dtype=dtype, device="cuda", requires_grad=grad)
        for sizes in ((4, queries, features), (shared, keys, features), (shared, keys, of_value))
    )
    mask = query.new_empty(queries, keys) if kind == "mask" else None
    kernel = torch._fused_sdp_choice(
        query,
        key,
        value,
        mask,
        {"dropout": 0.1, "even dropout": 0.25}.get(kind, 0),
        kind.startswith("causal"),
        enable_gqa=kind == "grouped",
    )
    print(
        json.dumps({"name": f"{dtype} {features} {of_value} {kind} grad={grad}", "kernel": kernel})
    )
