"""Prints the seconds in which sparsify trains a GPT-2's skip transcoders on 8,192 tokens: sparsify_training.py MODEL SCRATCH"""

import sys
import time

import torch
from datasets import Dataset
from sparsify import SparseCoderConfig, TrainConfig, Trainer
from transformers import AutoModel


class Unsaved(Trainer):
    def save(self) -> None:
        pass


def main() -> None:
    model = AutoModel.from_pretrained(sys.argv[1])
    texts = Dataset.from_dict(
        {"input_ids": torch.randint(model.config.vocab_size, (128, 64)).tolist()}
    ).with_format("torch")
    coder = SparseCoderConfig(
        num_latents=2048, k=32, transcode=True, skip_connection=True
    )
    config = TrainConfig(
        coder,
        batch_size=4,
        hookpoints=["h.*.mlp"],
        log_to_wandb=False,
        save_dir=sys.argv[2],
    )
    start = time.perf_counter()
    Unsaved(config, texts, model).fit()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
