"""The worker that trains a TopK autoencoder on a GPU, with Adam and a decoder of unit rows."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from gpu import DEVICE, Contest, Step, compete
from protocol import Job

Weights = dict[str, Tensor]
# It gives the reconstruction, less its bias, and the k activations of each row.
Code = Callable[[Weights, Tensor, int], tuple[Tensor, Tensor]]


def dense(w: Weights, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """As SAELens does by default: every product is whole."""
    scores = F.linear(x, w["W_enc"], w["b_enc"])
    values, chosen = scores.topk(k, sorted=False)
    values = values.relu()
    return torch.zeros_like(scores).scatter(1, chosen, values) @ w["W_dec"], values


def sparse(w: Weights, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """As sparsify does: only the choice of features needs a whole product, and the rest reads their rows."""
    with torch.no_grad():
        chosen = F.linear(x, w["W_enc"], w["b_enc"]).topk(k, sorted=False).indices
    values = (
        (F.embedding(chosen, w["W_enc"]) * x[:, None]).sum(2) + w["b_enc"].gather(0, chosen.flatten()).view_as(chosen)
    ).relu()
    return (F.embedding(chosen, w["W_dec"]) * values[:, :, None]).sum(1), values


def trainer(job: Job, initial: Weights, x: Tensor, code: Code, compiled: bool) -> Step:
    """A step gives the mean squared error of its forward pass, and the activations."""
    w = {name: value.clone().requires_grad_() for name, value in initial.items()}
    optimiser = torch.optim.Adam(w.values(), lr=job.options["rate"], fused=True, capturable=DEVICE == "cuda")
    k, mixed = int(job.options["k"]), job.options["precision"] == "bfloat16"

    def forward(w: Weights, x: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(DEVICE, torch.bfloat16, mixed, cache_enabled=False):
            guess, values = code(w, x - w["b_dec"], k)
        return (guess + w["b_dec"] - x).square().sum(1).mean(), values.detach()

    def project(rows: Tensor, gradient: Tensor) -> None:
        gradient -= (gradient * rows).sum(1, keepdim=True) * rows

    def normalise(rows: Tensor) -> None:
        rows /= rows.norm(dim=1, keepdim=True)

    parts: list[Any] = [torch.compile(f, dynamic=False) if compiled else f for f in (forward, project, normalise)]

    def step() -> list[Tensor]:
        optimiser.zero_grad()
        with torch.enable_grad():
            error, values = parts[0](w, x)
            error.backward()
        parts[1](w["W_dec"].detach(), w["W_dec"].grad)
        optimiser.step()
        parts[2](w["W_dec"].detach())
        return [error.detach(), values]

    return step


def enter(job: Job) -> Contest:
    weights = load_file(Path(job.dir, "sae_weights.safetensors"), DEVICE)
    weights["W_enc"] = weights["W_enc"].T.contiguous()
    x = load_file(Path(job.dir, "rows.safetensors"), DEVICE)["x"]
    error, values = trainer(job, weights, x, dense, False)()
    contest = Contest(len(x), outputs=[error, (values > 0).sum() / len(x)], overlap=True, late=True)
    for engine in ("eager", "compiled"):
        for code in (dense, sparse):
            contest.add(f"{engine}, {code.__name__}", partial(trainer, job, weights, x, code, engine == "compiled"))
    return contest


if __name__ == "__main__":
    compete(enter)
