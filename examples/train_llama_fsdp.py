"""Train a Llama of 70 billion parameters on random tokens, sharded over all ranks.

Start it with torchrun. It needs transformers, and downloads nothing.
"""

import os

import torch
import torch.distributed as dist
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import LlamaConfig, LlamaForCausalLM

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")

config = LlamaConfig(
    hidden_size=8192,
    intermediate_size=28672,
    num_hidden_layers=80,
    num_attention_heads=64,
    num_key_value_heads=8,
    vocab_size=128256,
    use_cache=False,
)
with torch.device("meta"):
    model = LlamaForCausalLM(config)
precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
for index, layer in enumerate(model.model.layers):
    model.model.layers[index] = fully_shard(checkpoint_wrapper(layer), mp_policy=precision)
fully_shard(model, mp_policy=precision)
model.to_empty(device="cuda").init_weights()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

for step in range(1000):
    tokens = torch.randint(config.vocab_size, (1, 8192), device="cuda")
    with torch.cuda.nvtx.range("forward"):
        loss = model(input_ids=tokens, labels=tokens).loss
    with torch.cuda.nvtx.range("backward"):
        loss.backward()
    with torch.cuda.nvtx.range("optimizer"):
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"step {step}: loss {loss.item():.3f}")
dist.destroy_process_group()
