"""The worker that runs and trains IMPALA on a GPU."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gpu import DEVICE, Contest, Step, compete
from impala import Impala, read_frames
from protocol import Job

RATE = 1e-5
LAYOUTS = {"NHWC": torch.channels_last, "NCHW": torch.contiguous_format}


class Task:
    """One way to do the job. Each has weights of its own."""

    def __init__(self, initial: Impala, frames: Tensor, layout: str, batch: int, compiled: bool) -> None:
        self.model = copy.deepcopy(initial).to(DEVICE)
        for p in self.model.parameters():
            if p.ndim == 4:
                p.data = p.data.contiguous(memory_format=LAYOUTS[layout])
        self.call: Any = self.model
        if compiled:
            options: Any = {"layout_optimization": layout == "NHWC"}
            self.call = torch.compile(self.model, dynamic=False, fullgraph=True, options=options)
        self.chunks = [x.contiguous(memory_format=LAYOUTS[layout]) for x in frames.split(batch)]
        self.actions = torch.arange(batch, device=DEVICE) % 15
        self.optimiser = torch.optim.Adam(self.model.parameters(), lr=RATE, fused=True, capturable=DEVICE == "cuda")

    def infer(self) -> list[Tensor]:
        return [torch.cat(parts) for parts in zip(*(self.call(x) for x in self.chunks))]

    def train(self) -> None:
        self.optimiser.zero_grad()
        with torch.enable_grad():
            logits, value = self.call(self.chunks[0])
            (F.cross_entropy(logits, self.actions) + (value - 1).square().mean()).backward()
        self.optimiser.step()

    def first_step(self) -> list[Tensor]:
        """The outputs of train in ../worker.go."""
        before = self.infer()[0]
        self.train()
        named: dict[str, Any] = {name.replace("/", "."): p.grad for name, p in self.model.layers.named_parameters()}
        return [named[name] for name in sorted(named)] + [self.infer()[0] - before]


def enter(job: Job) -> Contest:
    initial, frames = Impala(Path(job.dir, "weights.safetensors")), read_frames(job.dir).to(DEVICE)
    training = job.task == "train"
    contest = Contest(len(frames), overlap=training, late=True)
    if training:
        contest.outputs = Task(initial, frames, "NHWC", len(frames), False).first_step()

    def step(layout: str, batch: int, compiled: bool) -> Step:
        task = Task(initial, frames, layout, batch, compiled)
        return task.train if training else task.infer

    batches = (
        [len(frames)]
        if training
        else sorted({min(size, len(frames)) for size in (512, 2048 if job.width == 1 else 1024)})
    )
    for engine, sizes in (("eager", batches), ("compiled", batches[-1:])):
        for layout in LAYOUTS:
            for batch in sizes:
                contest.add(f"{engine}, {layout}, batch {batch}", partial(step, layout, batch, engine == "compiled"))
    return contest


if __name__ == "__main__":
    compete(enter)
