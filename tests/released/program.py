"""What each release has measured, for the files that are kept of it. It has a race on purpose."""

import torch

model = torch.nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.Adam(model.parameters(), fused=True)
side, flags = torch.cuda.Stream(), torch.ones(4, device="cuda")
with torch.cuda.stream(side):
    flags.add_(1)
torch.cuda.current_stream().wait_stream(side)
torch.cuda.nvtx.mark("ready")
with torch.cuda.nvtx.range("step"):
    loss = model(torch.ones(8, 1024).cuda()).sum()
    loss.backward()
if loss.item() < 1e9:
    optimizer.step()
