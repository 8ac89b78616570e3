"""Classify an image with ResNet-50 on the GPU, and check the result against the CPU.

usage: classify_image.py [IMAGE]     Without one, it draws a target.
"""

import sys

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from transformers import AutoModelForImageClassification


def load_image() -> Image.Image:
    if len(sys.argv) > 1:
        return Image.open(sys.argv[1]).convert("RGB")
    image = Image.new("RGB", (224, 224), "white")
    for ring, inset in enumerate(range(8, 112, 13)):
        box = (inset, inset, 224 - inset, 224 - inset)
        ImageDraw.Draw(image).ellipse(box, fill=("red", "white")[ring % 2])
    return image


def main() -> None:
    pixels = torch.from_numpy(np.array(ImageOps.fit(load_image(), (224, 224)))) / 255
    pixels = (pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    batch = pixels.permute(2, 0, 1)[None]
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    with torch.inference_mode():
        on_cpu = model(batch).logits[0]
        on_gpu = model.cuda()(batch.cuda()).logits[0]

    for chance, label in zip(*on_gpu.softmax(0).topk(3), strict=True):
        print(f"{chance.item():6.1%}  {model.config.id2label[label.item()]}")
    print("same class as on the CPU:", on_gpu.argmax().item() == on_cpu.argmax().item())
    print(f"largest difference in a logit: {(on_gpu.cpu() - on_cpu).abs().max().item():.1e}")


if __name__ == "__main__":
    main()
