"""Generate text with DistilGPT2 on the GPU, check it against the CPU, and fine-tune the model."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
LINES = [
    "The lighthouse keeper counted the ships, and the ships counted on the lighthouse keeper.",
    "Every morning the baker on Mill Street sold exactly forty loaves of rye.",
]


def main() -> None:
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(NAME)

    prompt = tokenizer("The best way to learn programming is", return_tensors="pt")
    greedy = {"max_new_tokens": 20, "do_sample": False, "pad_token_id": tokenizer.eos_token_id}
    on_cpu = model.generate(**prompt, **greedy)
    on_gpu = model.cuda().generate(**prompt.to("cuda"), **greedy)
    print(repr(tokenizer.decode(on_gpu[0])))
    print("same tokens as on the CPU:", torch.equal(on_gpu.cpu(), on_cpu))

    batch = tokenizer(LINES, return_tensors="pt", padding=True).to("cuda")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-4, fused=True)
    scaler = torch.GradScaler(init_scale=1024)
    for step in range(6):
        with torch.autocast("cuda", torch.float16):
            loss = model(**batch, labels=labels).loss
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        print(f"step {step}: loss {loss.item():.3f}")
    print(f"peak memory: {torch.cuda.max_memory_allocated() / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
