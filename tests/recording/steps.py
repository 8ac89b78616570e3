"""Print the time and the memory of a step of well-known models, a JSON line each.

usage: steps.py [NAME...]     it needs torchvision and transformers.
"""

import gc
import json
import statistics
import sys
import time

import torch
import torchvision
import transformers
from torch import nn

HALF, BRAIN = torch.float16, torch.bfloat16
LLAMA = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
LLAMA |= {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256}


def vision(name, batch, layout=torch.contiguous_format):
    model = torchvision.models.get_model(name).to(memory_format=layout)
    images = torch.randn(batch, 3, 224, 224).contiguous(memory_format=layout)
    labels = torch.randint(1000, (batch,))
    return model, lambda: nn.functional.cross_entropy(model(images), labels)


def language(kind, batch, length, head="CausalLM", dtype=None, **sizes):
    config = transformers.AutoConfig.for_model(kind, **sizes)
    model = getattr(transformers, f"AutoModelFor{head}").from_config(config, dtype=dtype).train()
    tokens = torch.randint(1000, (batch, length))
    return model, lambda: model(tokens, labels=tokens).loss


def layers(model, *shape):
    batch = torch.randn(shape)
    return model, lambda: model(batch)[0].square().mean()


def perceptron(width):
    return nn.Sequential(*(m for _ in range(6) for m in (nn.Linear(width, width), nn.ReLU())))


# name: (the model and its loss, autocast's dtype, whether it trains)
STEPS = {
    "resnet50": (lambda: vision("resnet50", 128), None, True),
    "resnet50 half": (lambda: vision("resnet50", 256, torch.channels_last), HALF, True),
    "resnet50 of 4": (lambda: vision("resnet50", 4), None, True),
    "resnet18 inference of 1": (lambda: vision("resnet18", 1), None, False),
    "vgg16": (lambda: vision("vgg16", 64), None, True),
    "mobilenet_v3": (lambda: vision("mobilenet_v3_large", 256), HALF, True),
    "efficientnet_b0": (lambda: vision("efficientnet_b0", 256, torch.channels_last), BRAIN, True),
    "convnext_tiny": (lambda: vision("convnext_tiny", 128), BRAIN, True),
    "vit_b_16": (lambda: vision("vit_b_16", 128), BRAIN, True),
    "swin_t": (lambda: vision("swin_t", 128), HALF, True),
    "gpt2": (lambda: language("gpt2", 8, 1024), None, True),
    "gpt2 half": (lambda: language("gpt2", 16, 1024), BRAIN, True),
    "gpt2 of 128 tokens": (lambda: language("gpt2", 1, 128), BRAIN, True),
    "bert": (lambda: language("bert", 64, 512, "MaskedLM"), HALF, True),
    "t5": (lambda: language("t5", 32, 256, "Seq2SeqLM", decoder_start_token_id=0), BRAIN, True),
    "llama": (lambda: language("llama", 4, 2048, dtype=BRAIN, **LLAMA), None, True),
    "llama inference of 8 tokens": (
        lambda: language("llama", 1, 8, dtype=BRAIN, **LLAMA),
        None,
        False,
    ),
    "lstm": (lambda: layers(nn.LSTM(512, 512, 2), 100, 64, 512), None, True),
    "perceptron": (lambda: layers(perceptron(256), 64, 256), None, True),
    "wide perceptron": (lambda: layers(perceptron(8192), 4096, 8192), BRAIN, True),
}


def measure(build, dtype, trains):
    with torch.device("cuda"):
        model, loss = build()
    optimizer = torch.optim.AdamW(model.train(trains).parameters(), 1e-5)
    times = []
    for _ in range(8):
        torch.cuda.synchronize()
        start = time.perf_counter()
        with torch.autocast("cuda", dtype, enabled=bool(dtype)), torch.set_grad_enabled(trains):
            total = loss()
        if trains:
            total.backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    free, capacity = torch.cuda.mem_get_info()
    return {
        "microseconds": round(1e6 * statistics.median(times[3:])),
        "peak_allocated": torch.cuda.max_memory_allocated(),
        "peak_reserved": torch.cuda.max_memory_reserved(),
        "outside": capacity - free - torch.cuda.memory_reserved(),
    }


for name in sys.argv[1:] or STEPS:
    print(json.dumps({"name": name, **measure(*STEPS[name])}), flush=True)
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
