"""Print some items of seeded random tensors, a JSON line each."""

import itertools
import json

import torch
import torch.nn.functional as F


def empty(count, dtype):
    return torch.empty(count, dtype=dtype, device="cuda")


# The first few must agree to the bit. A card's logarithm and sine are approximations.
EXACT = {
    "uniform": lambda *like: empty(*like).uniform_(),
    "integers": lambda *like: empty(*like).random_(0, 100),
    "bernoulli": lambda *like: empty(*like).bernoulli_(0.3),
    "dropout": lambda *like: F.dropout(empty(*like).fill_(1), 0.5),
    "permutation": lambda count, dtype: torch.randperm(count, device="cuda"),
}
ROUNDED = {
    "normal": lambda *like: empty(*like).normal_(),
    "exponential": lambda *like: empty(*like).exponential_(),
    "log-normal": lambda *like: empty(*like).log_normal_(),
    "multinomial": lambda count, dtype: torch.multinomial(empty(99, dtype).fill_(1), count, True),
}

dtypes = torch.float32, torch.bfloat16, torch.float64
for (name, draw), dtype, count in itertools.product(
    (EXACT | ROUNDED).items(), dtypes, (7, 2_000_003)
):
    torch.manual_seed(1234)
    drawn = draw(count, dtype).cpu().double()
    line = {
        "name": f"{name} {dtype} {count}",
        "items": [*drawn[:: count // 7].tolist(), drawn[-1].item()],
        "offset": torch.cuda.default_generators[0].get_offset(),
        "tolerance": 0 if name in EXACT else 1e-2 if dtype == torch.bfloat16 else 1e-4,
    }
    print(json.dumps(line), flush=True)
