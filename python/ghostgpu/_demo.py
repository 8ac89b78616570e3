"""An ordinary CUDA program: it learns to tell two spirals apart, with a layer on each GPU."""

import torch
from torch import nn


def spirals(count: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.randint(2, (count,), device=device)
    radius = torch.rand(count, device=device) + 0.1
    angle = 6 * radius + torch.pi * labels
    points = 3 * radius[:, None] * torch.stack([angle.cos(), angle.sin()], 1)
    return points + 0.05 * torch.randn_like(points), labels


def main() -> None:
    torch.manual_seed(0)
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        print(f"cuda:{index}  {card.name}, {card.total_memory / 2**30:.1f} GiB")
    first, last = torch.device("cuda", 0), torch.device("cuda", torch.cuda.device_count() - 1)
    body = nn.Sequential(nn.Linear(2, 128), nn.GELU(), nn.Linear(128, 128), nn.GELU()).to(first)
    head = nn.Linear(128, 2).to(last)
    optimizer = torch.optim.AdamW([*body.parameters(), *head.parameters()], lr=0.01)
    scaler = torch.GradScaler()

    for step in range(201):
        points, labels = spirals(256, first)
        with torch.autocast("cuda", torch.float16):
            loss = nn.functional.cross_entropy(head(body(points).to(last)), labels.to(last))
        optimizer.zero_grad()
        torch.autograd.backward(scaler.scale(loss))
        scaler.step(optimizer)
        scaler.update()
        if step % 50 == 0:
            print(f"step {step:3}  loss {loss.item():.4f}")

    points, labels = spirals(2000, first)
    accuracy = (head(body(points).to(last)).argmax(1) == labels.to(last)).float().mean()
    print(f"accuracy {accuracy.item():.1%}")
    for index in sorted({first.index, last.index}):
        print(f"cuda:{index}  peak memory {torch.cuda.max_memory_allocated(index) / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
