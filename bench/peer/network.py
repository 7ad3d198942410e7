"""The worker for the cases that run a network."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from engines import (
    AUTOCAST,
    CAST,
    COMPILE,
    EAGER,
    ORT,
    Choice,
    Runner,
    autocast,
    compiled,
    dtype_of,
    fastest,
    may_round,
)
from impala import Impala, read_frames
from protocol import Job, Work, serve

ABLATED = "embedder.block2.res1.resadd_out"
RATE = 1e-5
# The actions that go left, right, up, down and nowhere.
MOVES = ([0, 1, 2], [6, 7, 8], [5], [3], [4, 9, 10, 11, 12, 13, 14])


class Use(nn.Module):
    """One way to run a model, with only tensors for arguments, as exporting needs."""

    def __init__(self, model: Impala) -> None:
        super().__init__()
        self.model = model


class Plain(Use):
    def forward(self, x: Tensor) -> Any:
        return self.model(x)


class Cached(Use):
    """Gives every site, in the order they run."""

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        sites = []

        def keep(site: str, x: Tensor) -> Tensor:
            sites.append(x)
            return x

        self.model(x, keep, inplace=False)
        return tuple(sites[1:])  # the caller has the input already


class Ablated(Use):
    """A hook that multiplies one site by a mask, so that one graph serves every channel."""

    def forward(self, x: Tensor, mask: Tensor) -> Any:
        return self.model(x, lambda site, x: x.mul_(mask) if site == ABLATED else x)


def infer(job: Job, model: Impala, frames: Tensor) -> Work:
    module: Use = Plain(model)
    variants: list[tuple[Tensor, ...]] = [()]
    if job.task == "cache":
        module = Cached(model)
    elif job.task == "ablate":
        module = Ablated(model)
        variants = [(mask.reshape(-1, 1, 1).clone(),) for mask in 1 - torch.eye(32 * job.width)]
    module.eval()

    def runner(choice: Choice) -> Runner:
        return Runner(job, module, choice, (frames[:2], *variants[0]))

    def one_batch(choice: Choice) -> Callable[[], object]:
        r = runner(choice)
        args = [r.ready(a) for a in (frames[: r.batch], *variants[0])]
        return lambda: r.call(*args)

    batches = [job.batch] if job.batch else [b for b in (1, 4, 10, 20, 50, 100) if b <= len(frames)]
    to_compile = [job.batch] if job.batch else [20, 100] if isinstance(module, Plain) and job.width == 1 else [20]
    choices = [(e, b) for e in (EAGER, ORT) for b in batches] + [(COMPILE, b) for b in to_compile]
    if may_round(job):
        choices += [(f"{CAST} {e}", b) for e, b in choices if e != ORT]
    r = runner(fastest(job, type(module).__name__, choices, one_batch))
    if job.prepare:
        return Work(list, 0, "")
    chunks, extras = r.chunks(frames), [[r.ready(a) for a in v] for v in variants]
    moves = np.array([[a in move for move in MOVES] for a in range(15)], np.float32)

    def join(results: list[Any], output: int) -> Any:
        return torch.cat([torch.as_tensor(out[output]) for out in results])[: len(frames)].float().numpy()

    def run() -> list[Any]:
        results = [[r.call(chunk, *extra) for chunk in chunks] for extra in extras]
        if job.task == "cache":  # left in batches, which saves a copy; the last frame is compared
            return [site[(len(frames) - 1) % r.batch] for site in results[0][-1]]
        if job.task == "field":
            odds = np.exp(join(results[0], 0))
            return [odds / odds.sum(1, keepdims=True) @ moves, join(results[0], 1)]
        return [join(each, output) for each in results for output in (0, 1)]

    if job.batch:
        return Work(lambda: r.call(chunks[0]), job.batch, r.engine, run(), r.batch)
    return Work(run, len(frames) * len(variants), r.engine, run(), r.batch)


def train(job: Job, initial: Impala, frames: Tensor) -> Work:
    """Cross-entropy on the logits and squared error on the value, each a mean."""
    actions = torch.arange(len(frames)) % 15

    def trainer(choice: Choice) -> tuple[Impala, Callable[[], None]]:
        model = copy.deepcopy(initial).to(dtype_of(choice[0]))
        call = compiled(model) if choice[0].endswith(COMPILE) else model
        optimiser = torch.optim.Adam(model.parameters(), lr=RATE, fused=True)
        x, y = frames[: choice[1]].to(dtype_of(choice[0])), actions[: choice[1]]

        @torch.enable_grad()
        def step() -> None:
            optimiser.zero_grad()
            with autocast(choice[0]):
                logits, value = call(x)
            (F.cross_entropy(logits.float(), y) + (value.float() - 1).square().mean()).backward()
            optimiser.step()

        return model, step

    choices = [(EAGER, min(b, len(frames))) for b in (32, 64, 128)] + [(COMPILE, 64)]
    if may_round(job):
        choices += [(f"{CAST} {e}", b) for e, b in choices] + [(f"{AUTOCAST} {e}", b) for e, b in choices if e == EAGER]
    engine, batch = fastest(job, "train", choices, lambda choice: trainer(choice)[1])
    if job.prepare:
        return Work(list, 0, "")
    model, step = trainer((engine, batch))
    step()
    named = {name.replace("/", "."): p.grad for name, p in model.layers.named_parameters()}
    outputs = [grad.float() for _, grad in sorted(named.items()) if grad is not None]
    if not may_round(job):  # a step this small is lost in rounding
        outputs.append(model(frames[:batch])[0] - initial(frames[:batch])[0])
    return Work(step, batch, engine, outputs, batch)


def start(job: Job) -> Work:
    torch.compiler.reset()
    torch.set_num_threads(job.threads)
    model = Impala(Path(job.dir, "weights.safetensors")).channels_last()
    return (train if job.task == "train" else infer)(job, model, read_frames(job.dir))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    serve(start, torch.backends.cpu.get_cpu_capability().lower())
