"""Training with a library that saves, prunes and resumes.

usage: trainers.py (transformers | lightning) STEPS WIDTH [resume] [die]
It prints the step at which it began, and the sum of the weights that it began with.
"""

import os
import signal
import sys

import torch

library, steps, width, *flags = sys.argv[1:]
steps, width = int(steps), int(width)
tokens = torch.arange(64 * 8).reshape(64, 8) % 50


def announce(step, model):
    print("began", step, sum(each.double().sum().item() for each in model.parameters()), flush=True)


def die_in_the_middle_of_a_save(event, arguments):
    """Trainer has then written the weights, and Lightning is about to put them in place."""
    if event == "os.rename" and str(arguments[1]).endswith(".ckpt"):
        os.kill(os.getpid(), signal.SIGKILL)


def with_transformers():
    import transformers

    class Announce(transformers.TrainerCallback):
        def on_train_begin(self, args, state, control, model, **unused):
            announce(state.global_step, model)

    config = transformers.GPT2Config(
        vocab_size=50, n_embd=width, n_layer=1, n_head=2, n_positions=8
    )
    settings = transformers.TrainingArguments(
        "out", max_steps=steps, save_steps=1, save_total_limit=1, report_to=[], disable_tqdm=True
    )
    data = [{"input_ids": row, "labels": row} for row in tokens]
    model = transformers.GPT2LMHeadModel(config)
    trainer = transformers.Trainer(model, settings, train_dataset=data, callbacks=[Announce()])
    if "die" in flags:
        trainer._save_rng_state = lambda folder: os.kill(os.getpid(), signal.SIGKILL)
    trainer.train(resume_from_checkpoint="resume" in flags)


def with_lightning():
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(
                torch.nn.Embedding(50, width), torch.nn.Linear(width, 4 * width)
            )

        def on_train_start(self):
            announce(self.global_step, self)

        def training_step(self, batch):
            return self.layers(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    saving = ModelCheckpoint("out", every_n_train_steps=1, save_last=True)
    trainer = lightning.Trainer(
        accelerator="gpu", devices=1, max_steps=steps, callbacks=[saving], enable_progress_bar=False
    )
    if "die" in flags:
        sys.addaudithook(die_in_the_middle_of_a_save)
    data = torch.utils.data.DataLoader(tokens, 4)
    trainer.fit(Model(), data, ckpt_path="last" if "resume" in flags else None)


{"transformers": with_transformers, "lightning": with_lightning}[library]()
