"""The worker for NatureCNN and ResNet-18, whose batch norms use their running statistics on both sides."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from engines import COMPILE, EAGER, ORT, Choice, Runner, compiled, fastest
from protocol import Job, Work, serve

RATE = 1e-5


def normed(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = normed(inputs, outputs, 3, stride), normed(outputs, outputs, 3, 1)
        self.skip = normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Any:
        return self.second(self.first(x).relu_()).add_(self.skip(x)).relu_()


def network(name: str) -> nn.Module:
    relu = nn.ReLU(inplace=True)
    if name == "nature":
        convs = [nn.Conv2d(4, 32, 8, 4), relu, nn.Conv2d(32, 64, 4, 2), relu, nn.Conv2d(64, 64, 3), relu]
        return nn.Sequential(*convs, nn.Flatten(), nn.Linear(3136, 512), relu, nn.Linear(512, 18))
    blocks = [Block(64 << (max(i - 1, 0) // 2), 64 << (i // 2)) for i in range(8)]
    stem = [normed(3, 64, 7, 2), relu, nn.MaxPool2d(3, 2, 1)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def infer(job: Job, model: nn.Module, images: Tensor) -> Work:
    def runner(choice: Choice) -> Runner:
        return Runner(job, model, choice, (images[:2],))

    def one_batch(choice: Choice) -> Callable[[], object]:
        r = runner(choice)
        x = r.ready(images[: r.batch])
        return lambda: r.call(x)

    batches = [b for b in (1, 4, 16, 64, 256) if b <= len(images)]
    choices = [(e, b) for e in (EAGER, ORT) for b in batches] + [(COMPILE, b) for b in batches[-3:-1]]
    r = runner(fastest(job, job.task, choices, one_batch))
    chunks = r.chunks(images)

    def run() -> Any:
        results = [r.call(chunk) for chunk in chunks]
        return np.concatenate([out[0] if r.engine == ORT else out for out in results])

    return Work(run, len(images), f"{r.engine}, batch {r.batch}", [run()], r.batch)


def train(job: Job, initial: nn.Module, images: Tensor) -> Work:
    """A step takes all the images, in the pieces that are quickest."""

    def trainer(choice: Choice) -> tuple[nn.Module, Callable[[], None], Callable[[], None]]:
        model = copy.deepcopy(initial)
        call = compiled(model) if choice[0] == COMPILE else model
        optimiser = torch.optim.Adam(model.parameters(), lr=RATE, fused=True)

        @torch.enable_grad()
        def piece(first: int = 0) -> None:
            logits = call(images[first : first + choice[1]])
            labels = torch.arange(first, first + len(logits)) % logits.shape[1]
            (F.cross_entropy(logits, labels, reduction="sum") / len(images)).backward()

        def step() -> None:
            optimiser.zero_grad()
            for first in range(0, len(images), choice[1]):
                piece(first)
            optimiser.step()

        return model, piece, step

    sizes = sorted({max(len(images) // share, 1) for share in (8, 4, 1)})
    choices = [(EAGER, b) for b in sizes] + [(COMPILE, sizes[len(sizes) // 2])]
    engine, batch = fastest(job, job.task, choices, lambda choice: trainer(choice)[1])
    model, _, step = trainer((engine, batch))
    step()
    gradients = [p.grad for _, p in sorted(model.named_parameters())]
    return Work(step, len(images), f"{engine}, batch {batch}", gradients, batch)


def start(job: Job) -> Work:
    torch.compiler.reset()
    torch.set_num_threads(job.threads)
    name, task = job.task.split("-")
    model = network(name).eval()
    model.load_state_dict(load_file(Path(job.dir, "weights.safetensors")))
    for weight in model.parameters():
        if weight.ndim == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    images = load_file(Path(job.dir, "images"))["images"].permute(0, 3, 1, 2)
    return (train if task == "train" else infer)(job, model, images)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    serve(start, torch.backends.cpu.get_cpu_capability().lower())
