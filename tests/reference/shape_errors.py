"""Print how calls end that CUDA refuses for their shapes, layouts or settings, a JSON line a call."""

import itertools
import json
import warnings

import torch
import torch.nn.functional as F

FP8 = torch.float8_e4m3fn


def x(*sizes, dtype=torch.float32):
    return torch.zeros(sizes, dtype=dtype, device="cuda")


def show(name, call, *arguments, says=True):
    try:
        call(*arguments)
        outcome = "ok"
    except Exception as error:
        outcome = f"{type(error).__name__}: {str(error).splitlines()[0]}" if says else "error"
    print(json.dumps({"name": f"{name} {arguments}", "outcome": outcome}))


def int_mm(rows, depth, columns):
    torch._int_mm(x(rows, depth, dtype=torch.int8), x(columns, depth, dtype=torch.int8).t())


def scaled_mm(rows, depth, columns, order):
    a = x(rows, depth, dtype=FP8) if order[0] == "r" else x(depth, rows, dtype=FP8).t()
    b = x(depth, columns, dtype=FP8) if order[1] == "r" else x(columns, depth, dtype=FP8).t()
    torch._scaled_mm(a, b, x(), x(), out_dtype=torch.bfloat16)


def attend(dtype, mask_dtype):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        F.scaled_dot_product_attention(
            *[x(1, 2, 16, 8, dtype=dtype)] * 3, x(16, 16, dtype=mask_dtype)
        )


def deep(rank, is_mirrored, name):
    state = x(*[2] * rank, dtype=torch.uint8)
    other = state.permute(*reversed(range(rank))) if is_mirrored else state
    other.contiguous() if name == "copy" else state + other


def many(name, batch, channels):
    if name in ("FLASH_ATTENTION", "EFFICIENT_ATTENTION"):
        with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, name)):
            F.scaled_dot_product_attention(*[x(batch, channels, 1, 8, dtype=torch.half)] * 3)
    elif name == "reflect":
        F.pad(x(batch, channels, 2).requires_grad_(), (1, 1), name).sum().backward()
    else:
        getattr(F, name)(x(batch, channels, *[2] * int(name[-2])), 1, output_size=1)


def shrink(mode, dtype, *sizes):
    F.interpolate(x(1, 1, *sizes, dtype=dtype), (2, 2), mode=mode, antialias=True)


def multiply(target, source):
    target.scatter_(0, x(2, dtype=torch.long), source, reduce="multiply")


def bags(mode):
    F.embedding_bag(x(1, 2, dtype=torch.long), x(2, 2).requires_grad_(), mode=mode).sum().backward()


def refuse_with(figure):
    raise ValueError(figure)


def configure(text):
    torch._C._accelerator_setAllocatorSettings(text)
    if (size := torch.cuda.memory_stats()["max_split_size"]) not in (-1, 128 << 20):
        raise ValueError(size)


warnings.simplefilter("ignore")
for sizes in itertools.product([16, 17], [8, 12], [8, 12]):
    show("_int_mm", int_mm, *sizes)
for sizes in itertools.product([3], [16, 24], [16, 24], ["rc", "rr", "cc"]):
    show("_scaled_mm", scaled_mm, *sizes)
for pair in itertools.product(
    [torch.bfloat16, torch.float32], [torch.bfloat16, torch.float32, torch.bool]
):
    show("attention", attend, *pair)
for case in [(26, True, "copy"), (26, True, "add"), (26, False, "add")]:
    show("dimensions", deep, *case)
KERNELS = ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "reflect"]
for name in [*KERNELS, "fractional_max_pool2d", "fractional_max_pool3d"]:
    for sizes in (65535, 1), (65536, 1), (1, 65536):
        show("grid", many, name, *sizes)
for case in itertools.product(["bilinear", "bicubic"], [torch.float32, torch.half]):
    for sizes in (2, 188), (2, 190), (2, 378), (2, 380), (366, 2), (368, 2), (400, 400):
        show("filter", shrink, *case, *sizes)
show("fft", lambda: torch.fft.rfft(x(3, 24, dtype=torch.bfloat16)))
for name in "rfft", "fft", "ihfft":
    show(name, lambda name: refuse_with(getattr(torch.fft, name)(x(16).bfloat16()).dtype), name)
show("generator", lambda: torch.randperm(3, generator=torch.Generator("cuda")))
show("generator", lambda: torch.randperm(0, generator=torch.Generator(), device="cuda"))
for source in 2, x(2, dtype=torch.cfloat):
    show("scatter", lambda source=source: multiply(x(2, dtype=torch.cfloat), source))
torch.use_deterministic_algorithms(True)
show("scatter", lambda: multiply(x(2), x(2)))
for mode in "max", "sum":
    show("bags", bags, mode)
torch.use_deterministic_algorithms(False)
show("addcmul", lambda: torch.addcmul(torch.ones(()), x(2), x(2)))
show("fft", lambda: torch.fft.rfft2(x(3, 24, 40, dtype=torch.half)))

SIZES = ["128", "128MB", " 128 ", "128.7", "+128", "0128", "10", "MB", "", "0x80", "1e3", "128,"]
SETTINGS = [f"max_split_size_mb:{size}" for size in SIZES]
SETTINGS += [f"garbage_collection_threshold:{x}" for x in [".5", "5e-1", "0.5x", "1", "0", "-.5"]]
SETTINGS += [f"expandable_segments:{x}" for x in ["False", "false", "0", "False;", "'False'"]]
SETTINGS += [
    f"roundup_power2_divisions:{x}" for x in ["4", "3", "0", "[256:1,>:4]", "[3:1]", "[8:0]"]
]
SETTINGS += [
    "max_split_size_mb=128",
    "max_split_size_mb",
    "MAX_SPLIT_SIZE_MB:128",
    "unknown:1",
    ",",
]
SETTINGS += [f"max_split_size_mb:128{x}expandable_segments:False" for x in ",; :"]
SETTINGS += ["pinned_num_register_threads:3", "pinned_use_cuda_host_register:yes", "backend:other"]
SETTINGS += ["release_lock_on_cudamalloc:False", "per_process_memory_fraction:1.5", ""]
for text in SETTINGS:
    show("setting", configure, text, says=False)
