"""Print what single operators allocate and free, in order, one JSON line a case.

usage: operator_memory.py [PATTERN]
"""

import json
import re
import sys

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

half, bf16 = torch.float16, torch.bfloat16


def x(*sizes, dtype=torch.float32):
    return torch.ones(sizes, dtype=dtype, device="cuda")


def ids(*sizes):
    return torch.zeros(sizes, dtype=torch.long, device="cuda")


def last(tensor):
    return tensor.contiguous(memory_format=torch.channels_last)


def with_backward(function, laid_out=torch.ones_like):
    """Also take the gradients, from an output gradient that `laid_out` makes."""

    def run(*inputs):
        leaves = [t.requires_grad_() for t in inputs if t.is_floating_point()]
        output = function(*inputs)
        torch.autograd.grad(output, leaves, laid_out(output))

    return run


def expanded(tensor):
    return tensor.new_ones(()).expand_as(tensor)


def attention(kernel, backward=True, laid_out=torch.ones_like, **options):
    def run(*inputs):
        with sdpa_kernel(kernel):
            return F.scaled_dot_product_attention(*inputs, **options)

    return with_backward(run, laid_out) if backward else run


def heads(b, h, n, d, dtype=half):
    return x(b, n, h, d, dtype=dtype).transpose(1, 2)


def batch_norm(image, weight, bias, training=True):
    return F.batch_norm(image, weight.detach() * 0, weight.detach() * 1, weight, bias, training)


FLASH, EFFICIENT = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION

# name: (function, what makes its inputs)
CASES = {
    "sum all": (torch.sum, lambda: [x(3000, 1000)]),
    "sum rows": (lambda a: a.sum(0), lambda: [x(3000, 768)]),
    "sum rows odd": (lambda a: a.sum(0), lambda: [x(5000, 333)]),
    "sum rows half": (lambda a: a.sum(0), lambda: [x(4096, 256, dtype=half)]),
    "sum columns": (lambda a: a.sum(1), lambda: [x(4, 700000)]),
    "sum middle": (lambda a: a.sum((0, 2, 3)), lambda: [x(16, 8, 128, 128)]),
    "sum transposed": (lambda a: a.t().sum(1), lambda: [x(3000, 768)]),
    "sum bool": (torch.sum, lambda: [x(1000, 1000, dtype=torch.bool)]),
    "sum half to float": (
        lambda a: a.sum(0, dtype=torch.float32),
        lambda: [x(4096, 64, dtype=half)],
    ),
    "mean all half": (torch.mean, lambda: [x(3000, 1000, dtype=bf16)]),
    "prod": (lambda a: a.prod(0), lambda: [x(3000, 256)]),
    "amax": (lambda a: a.amax(0), lambda: [x(3000, 256)]),
    "max all": (torch.max, lambda: [x(3000, 1000).t()]),
    "max dim": (lambda a: a.max(0), lambda: [x(3000, 256)]),
    "argmax": (lambda a: a.argmax(0), lambda: [x(3000, 256)]),
    "any": (lambda a: a.any(0), lambda: [x(3000, 256, dtype=torch.bool)]),
    "var": (lambda a: a.var(0), lambda: [x(3000, 256)]),
    "std all": (torch.std, lambda: [x(3000, 1000)]),
    "var_mean": (lambda a: torch.var_mean(a, 0), lambda: [x(3000, 256)]),
    "norm": (lambda a: a.norm(dim=0), lambda: [x(3000, 256)]),
    "cumsum": (lambda a: a.cumsum(0), lambda: [x(300, 200).t()]),
    "cumsum bool": (lambda a: a.cumsum(1), lambda: [x(300, 200, dtype=torch.bool)]),
    "sort short": (lambda a: a.sort(), lambda: [x(30, 100)]),
    "sort rows": (lambda a: a.sort(), lambda: [x(8, 50000)]),
    "sort many rows": (lambda a: a.sort(), lambda: [x(200, 5000)]),
    "sort long": (lambda a: a.sort(), lambda: [x(1100000)]),
    "sort flat": (lambda a: a.sort(), lambda: [x(100000, dtype=torch.int64)]),
    "sort columns": (lambda a: a.sort(0), lambda: [x(50000, 8)]),
    "topk short": (lambda a: a.topk(2), lambda: [x(512, 8)]),
    "softmax": (with_backward(lambda a: a.softmax(-1)), lambda: [x(64, 500)]),
    "softmax transposed": (
        with_backward(lambda a: a.t().softmax(-1), expanded),
        lambda: [x(64, 500)],
    ),
    "softmax to float": (
        with_backward(lambda a: a.softmax(-1, torch.float32)),
        lambda: [x(64, 500, dtype=half)],
    ),
    "log_softmax": (with_backward(lambda a: a.t().log_softmax(-1), expanded), lambda: [x(64, 500)]),
    "cross_entropy": (with_backward(F.cross_entropy), lambda: [x(64, 500), ids(64)]),
    "cross_entropy 2d": (
        with_backward(F.cross_entropy),
        lambda: [x(4, 50, 30, 30), ids(4, 30, 30)],
    ),
    "mse_loss": (with_backward(F.mse_loss), lambda: [x(600, 500), x(600, 500)]),
    "smooth_l1_loss": (with_backward(F.smooth_l1_loss), lambda: [x(600, 500), x(600, 500)]),
    "huber_loss": (with_backward(F.huber_loss), lambda: [x(600, 500), x(600, 500)]),
    "binary_cross_entropy": (lambda a: F.binary_cross_entropy(a, a), lambda: [x(600, 500)]),
    "logsigmoid": (with_backward(F.logsigmoid), lambda: [x(600, 500)]),
    "dropout": (with_backward(F.dropout), lambda: [x(64, 500)]),
    "layer_norm": (
        with_backward(lambda a, w, b: F.layer_norm(a, [64], w, b)),
        lambda: [x(500, 64, dtype=bf16), x(64, dtype=bf16), x(64, dtype=bf16)],
    ),
    "layer_norm transposed": (
        with_backward(lambda a, w: F.layer_norm(a.t(), [64], w), expanded),
        lambda: [x(64, 500), x(64)],
    ),
    "rms_norm": (
        with_backward(lambda a, w: F.rms_norm(a.t(), [64], w), expanded),
        lambda: [x(64, 500, dtype=bf16), x(64, dtype=bf16)],
    ),
    "group_norm": (
        with_backward(lambda a, w, b: F.group_norm(a, 4, w, b)),
        lambda: [x(3, 16, 20, 20), x(16), x(16)],
    ),
    "batch_norm": (with_backward(batch_norm, expanded), lambda: [x(3, 16, 20, 20), x(16), x(16)]),
    "batch_norm half": (
        with_backward(batch_norm),
        lambda: [last(x(3, 16, 20, 20, dtype=half)), x(16), x(16)],
    ),
    "batch_norm sliced": (
        with_backward(lambda a, w, b: batch_norm(a[..., 1:], w, b)),
        lambda: [x(3, 16, 20, 20), x(16), x(16)],
    ),
    "batch_norm bf16": (
        with_backward(batch_norm),
        lambda: [x(3, 16, 20, 20, dtype=bf16), x(16), x(16)],
    ),
    "batch_norm eval": (
        with_backward(lambda *a: batch_norm(*a, False)),
        lambda: [x(3, 16, 20, 20), x(16), x(16)],
    ),
    "conv": (with_backward(F.conv2d, expanded), lambda: [x(3, 16, 20, 20), x(8, 16, 3, 3), x(8)]),
    "conv sliced": (
        with_backward(lambda a, w: F.conv2d(a[..., 1:], w)),
        lambda: [x(3, 16, 20, 20), x(8, 16, 3, 3)],
    ),
    "conv channels_last": (
        with_backward(F.conv2d),
        lambda: [last(x(3, 16, 20, 20)), x(8, 16, 3, 3)],
    ),
    "conv channels_last weight": (
        with_backward(F.conv2d, expanded),
        lambda: [x(3, 16, 20, 20), last(x(8, 16, 3, 3))],
    ),
    "conv 1d": (
        with_backward(lambda a, w: F.conv1d(a.mT, w)),
        lambda: [x(3, 200, 16), x(8, 16, 3)],
    ),
    "conv transposed": (
        with_backward(F.conv_transpose2d, expanded),
        lambda: [x(3, 16, 20, 20), x(16, 8, 3, 3), x(8)],
    ),
    "conv depthwise": (
        with_backward(lambda a, w: F.conv2d(a, w, groups=16), expanded),
        lambda: [x(3, 16, 20, 20), x(16, 1, 3, 3)],
    ),
    "max_pool": (
        with_backward(lambda a: F.max_pool2d(a[..., 2:], 2), expanded),
        lambda: [x(3, 16, 20, 20)],
    ),
    "avg_pool": (
        with_backward(lambda a: F.avg_pool2d(a[..., 2:], 2), expanded),
        lambda: [x(3, 16, 20, 20)],
    ),
    "adaptive_avg_pool": (
        with_backward(lambda a: F.adaptive_avg_pool2d(a, 3), expanded),
        lambda: [x(3, 16, 20, 20)],
    ),
    "upsample nearest": (
        with_backward(lambda a: F.interpolate(a[..., 2:], scale_factor=2), expanded),
        lambda: [x(3, 16, 20, 20)],
    ),
    "upsample bilinear": (
        with_backward(
            lambda a: F.interpolate(a[..., 2:], scale_factor=2, mode="bilinear"), expanded
        ),
        lambda: [x(3, 16, 20, 20)],
    ),
    "embedding few": (with_backward(F.embedding, expanded), lambda: [ids(10, 30).t(), x(1000, 64)]),
    "embedding many": (with_backward(F.embedding), lambda: [ids(10, 700), x(1000, 64, dtype=bf16)]),
    "embedding many wide": (
        with_backward(F.embedding, expanded),
        lambda: [ids(10, 500), x(9000, 256)],
    ),
    "index": (with_backward(lambda a, i: a[i]), lambda: [x(1000, 64), ids(5000)]),
    "index_put": (lambda a, i, v: a.index_put_((i,), v), lambda: [x(1000, 64), ids(500), x(64)]),
    "index_select": (
        with_backward(lambda a, i: a.index_select(1, i)),
        lambda: [x(1000, 64), ids(500)],
    ),
    "gather": (with_backward(lambda a, i: a.gather(1, i)), lambda: [x(1000, 64), ids(1000, 5)]),
    "where": (
        lambda c, a: torch.where(c, a, 0.0),
        lambda: [x(100, 64, dtype=torch.bool), x(100, 64, dtype=half)],
    ),
    "masked_fill": (
        lambda c, a: a.masked_fill(c, 0),
        lambda: [x(64, dtype=torch.bool), x(100, 64)],
    ),
    "mixed dtypes": (lambda a, b: (a + b, a * 2, a > b), lambda: [x(100, 64, dtype=half), x(64)]),
    "cat": (lambda a, b: torch.cat([a.t(), b]), lambda: [x(64, 100, dtype=half), x(10, 64)]),
    "roll": (lambda a: a.t().roll((1, 1), (0, 1)), lambda: [x(100, 64)]),
    "flip and tril": (lambda a: (a.flip(0), a.t().tril()), lambda: [x(100, 64)]),
    "mm": (torch.mm, lambda: [x(100, 64), x(64, 30)]),
    "mm strided": (lambda a, b: a[:, ::2] @ b.expand(32, 30), lambda: [x(100, 64), x(1, 1)]),
    "linear": (with_backward(F.linear, expanded), lambda: [x(100, 64), x(30, 64), x(30)]),
    "linear to one": (F.linear, lambda: [x(100, 64), x(1, 64), x(1)]),
    "addmm matrix": (torch.addmm, lambda: [x(100, 30), x(100, 64), x(64, 30)]),
    "bmm": (with_backward(torch.bmm, expanded), lambda: [x(5, 100, 64), x(5, 64, 30)]),
    "bmm strided": (
        lambda a, b: torch.baddbmm(b[0, 0], a[..., ::2], b),
        lambda: [x(5, 100, 64), x(5, 32, 30)],
    ),
    "mv and dot": (lambda a, v: (a @ v, v @ v), lambda: [x(100, 64), x(64)]),
    "upload": (
        lambda a, h: (a.t().copy_(h), h.to("cuda", half), h.to("cuda", half, True)),
        lambda: [x(64, 100), torch.ones(100, 64)],
    ),
    "download": (
        lambda a: (a.t().cpu(), a[:, ::2].cpu(), a.to("cpu", half), a.to("cpu", half, True)),
        lambda: [x(64, 100)],
    ),
    "flash": (attention(FLASH), lambda: [heads(2, 4, 200, 64) for _ in "qkv"]),
    "flash contiguous": (
        attention(FLASH, laid_out=expanded, dropout_p=0.1),
        lambda: [x(2, 4, 200, 40, dtype=half) for _ in "qkv"],
    ),
    "flash grouped": (
        attention(FLASH, enable_gqa=True),
        lambda: [heads(2, n, 130, 128) for n in (8, 2, 2)],
    ),
    "flash split": (
        attention(FLASH, False),
        lambda: [heads(1, 4, n, 64) for n in (60, 3000, 3000)],
    ),
    "flash decode": (
        attention(FLASH, False),
        lambda: [heads(2, 8, n, 128) for n in (1, 2000, 2000)],
    ),
    "flash decode grouped": (
        attention(FLASH, False, enable_gqa=True),
        lambda: [heads(2, h, n, 64) for h, n in ((8, 1), (2, 2000), (2, 2000))],
    ),
    "efficient": (
        attention(EFFICIENT),
        lambda: [heads(2, 4, 200, 64, torch.float32) for _ in "qkv"],
    ),
    "efficient half": (
        attention(EFFICIENT, dropout_p=0.1),
        lambda: [x(2, 4, n, 32, dtype=half) for n in (200, 90, 90)],
    ),
    "efficient half 128": (attention(EFFICIENT), lambda: [heads(2, 4, 200, 128) for _ in "qkv"]),
    "efficient half 160": (attention(EFFICIENT), lambda: [heads(2, 4, 200, 160) for _ in "qkv"]),
    "efficient 128": (
        attention(EFFICIENT, laid_out=expanded),
        lambda: [heads(2, 4, 200, 128, torch.float32) for _ in "qkv"],
    ),
    "efficient bias": (
        attention(EFFICIENT),
        lambda: [*(heads(2, 4, 200, 64) for _ in "qkv"), x(1, 4, 200, 200, dtype=half)],
    ),
    "efficient inference": (
        attention(EFFICIENT, False),
        lambda: [heads(2, 4, 200, 256) for _ in "qkv"],
    ),
}


def trace(function, inputs):
    """Return the sizes requested, and as negative numbers those freed."""
    torch.cuda.memory._record_memory_history(context=None, stacks="python", clear_history=True)
    torch._C._cuda_clearCublasWorkspaces()
    skipped = len(torch.cuda.memory._snapshot()["device_traces"][0]) + 1
    function(*inputs)
    signs = {"alloc": 1, "free_requested": -1}
    entries = torch.cuda.memory._snapshot()["device_traces"][0][skipped:]
    return [entry["size"] * signs[entry["action"]] for entry in entries if entry["action"] in signs]


if __name__ == "__main__":
    torch.cuda.init()
    # A backward thread would free the graph at no fixed moment.
    torch.autograd.set_multithreading_enabled(False)
    for name, (function, make_inputs) in CASES.items():
        if re.search("".join(sys.argv[1:]), name):
            print(json.dumps({"name": name, "trace": trace(function, make_inputs())}), flush=True)
