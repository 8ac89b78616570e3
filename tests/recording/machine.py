"""Print what the cards are, as one JSON line."""

import json
import sys

import torch

if not torch.cuda.is_available():
    sys.exit("PyTorch sees no CUDA card here")
cards = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
free, total = torch.cuda.mem_get_info()
line = {
    "name": "machine",
    "torch": torch.__version__,
    "cuda": torch.version.cuda,
    "cards": [card.name for card in cards],
    "capability": [cards[0].major, cards[0].minor],
    "multiprocessors": cards[0].multi_processor_count,
    "total_bytes": total,
    "context_bytes": total - free,
    "computes": (torch.tensor([20.0], device="cuda") * 2 + 2).item() == 42,
    "emulated": "ghostgpu" in sys.modules,
}
print(json.dumps(line))
