"""Train with a library's trainer, as its manual says for two GPUs.

usage: trainers.py (transformers | lightning) FOLDER
"""

import sys

import torch
import transformers

torch.manual_seed(0)
model = transformers.GPT2LMHeadModel(
    transformers.GPT2Config(n_layer=2, n_embd=32, n_head=2, vocab_size=50)
)
tokens = torch.arange(16)
rows = [{"input_ids": tokens, "labels": tokens}] * 64


def with_transformers(folder):
    settings = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=2,
        num_train_epochs=1,
        learning_rate=2e-2,
        fp16=True,
        report_to=[],
        save_steps=8,
    )
    trainer = transformers.Trainer(model, settings, train_dataset=rows)
    trainer.train()
    return settings.n_gpu * settings.world_size


def with_lightning(folder):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            assert batch["labels"].device == torch.device("cuda", self.local_rank)
            loss = self.model(**batch).loss
            self.log("loss", loss, sync_dist=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), 2e-2)

    trainer = lightning.Trainer(
        accelerator="gpu",
        devices=2,
        strategy="ddp",
        precision="bf16-mixed",
        max_epochs=1,
        default_root_dir=folder,
    )
    trainer.fit(Module(), torch.utils.data.DataLoader(rows, batch_size=2, pin_memory=True))
    return trainer.world_size


devices = {"transformers": with_transformers, "lightning": with_lightning}[sys.argv[1]](sys.argv[2])
assert model.cpu().eval()(tokens[None], labels=tokens[None]).loss < 2
print(f"learnt on {devices} devices")
