"""Save what some work gives: values, counters, errors, and what the stand-in was asked for.

usage: program.py STAND_IN RESULTS
"""

import ctypes
import sys

import torch
import torch.nn.functional as F

stand_in = ctypes.CDLL(sys.argv[1])
stand_in.take_calls.restype = ctypes.c_char_p


def noise(*sizes, dtype=torch.float32):
    return torch.randn(sizes, device="cuda", dtype=dtype, requires_grad=True)


def with_gradients(function, *given, **options):
    result = function(*given, **options)
    return [result, *torch.autograd.grad(result, given, torch.randn_like(result))]


def product(side=512, **dtype):
    return with_gradients(F.linear, *(noise(*n, **dtype) for n in ([side] * 2, [side] * 2, [side])))


def in_place():
    total = noise(512, 512).detach()
    total.addmm_(noise(512, 512).detach(), noise(512, 512).detach().t(), beta=0.5)
    return [total, torch.mm(total, total, out=torch.empty(512, 512, device="cuda").t())]


def convolution(layout=torch.contiguous_format, **dtype):
    image = noise(4, 64, 32, 32, **dtype).contiguous(memory_format=layout)
    return with_gradients(
        F.conv2d, image, noise(64, 64, 3, 3, **dtype), noise(64, **dtype), padding=1
    )


def attention(dtype=torch.float32, **options):
    given = (noise(1, 2, 1024, 64, dtype=dtype) for _ in range(3))
    return with_gradients(F.scaled_dot_product_attention, *given, **options)


def past_the_cards_memory():
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((64 << 20) / torch.cuda.mem_get_info()[1])
    try:
        return [noise(8192, 256) @ noise(256, 8192)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def past_its_own_memory():
    stand_in.limit_memory(ctypes.c_size_t(1 << 20))
    return [*product(600), *attention(dropout_p=0.2)]


WORK = {
    "product": product,
    "product again": product,
    "half product": lambda: product(dtype=torch.half),
    "batches": lambda: with_gradients(torch.bmm, noise(8, 256, 256), noise(8, 256, 256)),
    "in place": in_place,
    "convolution": convolution,
    "convolution again": convolution,
    "half convolution": lambda: convolution(torch.channels_last, dtype=torch.half),
    "attention": lambda: attention(is_causal=True),
    "half attention": lambda: attention(torch.half, dropout_p=0.2),
    "small": lambda: product(64),
    "thin": lambda: [noise(2, 8192) @ noise(8192, 8192)],
    "float64": lambda: product(dtype=torch.float64),
    "two dtypes": lambda: [noise(512, 512) @ noise(512, 512, dtype=torch.half)],
    "two shapes": lambda: [F.conv2d(noise(4, 64, 32, 32), noise(128, 32, 3, 3))],
    "past the card's memory": past_the_cards_memory,
    "past its own memory": past_its_own_memory,
}

found = {}
torch.manual_seed(0)
for name, work in WORK.items():
    stand_in.take_calls()
    try:
        tensors, error = work(), None
    except RuntimeError as caught:
        tensors, error = [], repr(caught)
    found[name] = {
        "values": [tensor.detach().cpu() for tensor in tensors],
        "calls": stand_in.take_calls().decode().split(),
        "figures": [error, [t.stride() for t in tensors], dict(torch.cuda.memory_stats())],
        "offset": torch.cuda.default_generators[0].get_offset(),
    }
torch.save(found, sys.argv[2])
