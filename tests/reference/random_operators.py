"""Print each random operator's generator offset and allocations, a JSON line each."""

import json

import torch
import torch.nn.functional as F
from operator_memory import trace
from torch.nn.attention import SDPBackend, sdpa_kernel

MANY = 1_000_003  # more than one pass of an A100's grid
half, double = torch.float16, torch.float64


def ones(*sizes, dtype=torch.float32):
    return torch.ones(sizes, dtype=dtype, device="cuda")


def attend(kernel, x):
    with sdpa_kernel(kernel):
        return F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)


# Each is tried with several sizes and dtypes.
FILLS = {
    "uniform_": lambda x: x.uniform_(),
    "normal_": lambda x: x.normal_(),
    "log_normal_": lambda x: x.log_normal_(),
    "exponential_": lambda x: x.exponential_(),
    "cauchy_": lambda x: x.cauchy_(),
    "geometric_": lambda x: x.geometric_(0.5),
    "random_": lambda x: x.random_(),
    "random_ narrow": lambda x: x.random_(7),
    "random_ wide": lambda x: x.long().random_(2**28),
    "bernoulli_": lambda x: x.bernoulli_(0.5),
    "bernoulli": torch.bernoulli,
    "normal": lambda x: torch.normal(x, 1.0),
    "dropout": lambda x: F.dropout(x, 0.5),
    "dropout in place": lambda x: F.dropout(x, 0.5, inplace=True),
    "dropout of all": lambda x: torch.native_dropout(x, 1.0, True),
    "dropout off": lambda x: torch.native_dropout(x, 0.5, False),
    "_fused_dropout": lambda x: torch._fused_dropout(x, 0.5),
    "alpha_dropout": lambda x: F.alpha_dropout(x, 0.5, training=True),
    "rrelu": lambda x: F.rrelu(x, training=True),
    "poisson": torch.poisson,
    "gamma": torch._standard_gamma,
    "binomial": lambda x: torch.binomial(x, x),
}
# name: (set-up, operator)
CASES = {
    f"{name} {count} {dtype}": (lambda count=count, dtype=dtype: ones(count, dtype=dtype), fill)
    for name, fill in FILLS.items()
    for count, dtype in ((0, double), (1024, half), (MANY, double), (MANY + 5, torch.float32))
} | {
    "dropout wide": (lambda: ones(MANY + 5, dtype=half), FILLS["dropout"]),
    "randn complex": (lambda: ones(MANY // 2, dtype=torch.complex64), torch.randn_like),
    "dirichlet": (lambda: ones(7, 5), torch._sample_dirichlet),
    "multinomial once": (lambda: ones(7, 1000), lambda x: torch.multinomial(x, 1)),
    "multinomial again": (lambda: ones(7, 1000, dtype=half), lambda x: x.multinomial(5, True)),
    "multinomial rows": (lambda: ones(70000, 2), lambda x: x.multinomial(2, True)),
    "flash": (
        lambda: ones(2, 3, 16, 8, dtype=half),
        lambda x: attend(SDPBackend.FLASH_ATTENTION, x),
    ),
    "efficient": (lambda: ones(2, 3, 9, 8), lambda x: attend(SDPBackend.EFFICIENT_ATTENTION, x)),
    **{
        f"randperm {count} {dtype}": (
            lambda: None,
            lambda _, count=count, dtype=dtype: torch.randperm(count, dtype=dtype, device="cuda"),
        )
        for count in (0, 1, 1001, 4000, 30000, MANY)
        for dtype in (torch.int64, torch.int32)
    },
}


def observe(set_up, operator):
    operand = set_up()
    torch.manual_seed(0)
    sizes = trace(operator, [operand])
    return {"offset": torch.cuda.default_generators[0].get_offset(), "trace": sizes}


if __name__ == "__main__":
    torch.cuda.init()
    for name, case in CASES.items():
        print(json.dumps({"name": name, **observe(*case)}))
