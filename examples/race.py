"""A side stream uploads a batch, and the default stream uses it without waiting."""

import torch

batch = torch.ones(1024).pin_memory()
with torch.cuda.stream(torch.cuda.Stream()):
    on_card = batch.cuda(non_blocking=True)
print((on_card * 2).sum().item())
