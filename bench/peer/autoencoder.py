"""The worker that takes training steps with SAELens or sparsify."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from engines import AUTOCAST, CAST, COMPILE, EAGER, Choice, dtype_of, fastest, may_round
from protocol import Job, Work, serve

# A step gives the mean squared error and the L0 of its forward pass, if asked.
Step = Callable[[bool], list[float]]


def saelens(job: Job, engine: str, weights: dict[str, Tensor], x: Tensor) -> Step:
    """SAETrainer's own step, but with the fused Adam, and without the optional scaling by decoder norms."""
    import sae_lens as L
    from sae_lens.config import SAETrainerConfig
    from sae_lens.training.sae_trainer import SAETrainer

    o = job.options
    groups = json.loads(Path(job.dir, "cfg.json").read_text())["metadata"]["loupe"].get("groups", [])
    topk = {"k": int(o["k"]), "rescale_acts_by_decoder_norm": False}
    sorts: dict[str, tuple[str, dict[str, Any]]] = {
        "topk": ("TopK", topk | {"use_sparse_activations": "sparse" in engine}),
        "batchtopk": ("BatchTopK", topk),
        "matryoshka": (
            "MatryoshkaBatchTopK",
            topk | {"matryoshka_widths": [sum(groups[: i + 1]) for i in range(len(groups))]},
        ),
        "jumprelu": ("JumpReLU", {"l0_coefficient": o["penalty"], "jumprelu_bandwidth": 0.25 / job.width**0.5}),
        "gated": ("Gated", {"l1_coefficient": o["penalty"]}),
        "relu": ("Standard", {"l1_coefficient": o["penalty"]}),
    }
    name, extra = sorts[o["kind"]]
    config = getattr(L, f"{name}TrainingSAEConfig")(d_in=job.width, d_sae=int(o["features"]), **extra)
    sae = getattr(L, f"{name}TrainingSAE")(config)
    for key, p in sae.named_parameters():
        p.data.copy_(weights[key])
    sae, x = sae.to(dtype_of(engine)), x.to(dtype_of(engine))
    if engine.endswith(COMPILE):
        sae.training_forward_pass = torch.compile(sae.training_forward_pass, dynamic=False)
    settings = SAETrainerConfig(100_000 * job.batch, job.batch, o["rate"], o["rate"], autocast=AUTOCAST in engine)
    trainer = SAETrainer(settings, sae, iter([]))
    trainer.optimizer = torch.optim.Adam(sae.parameters(), lr=o["rate"], fused=True)

    def step(report: bool) -> list[float]:
        out = trainer.step(x)
        if not report:
            return []
        error = (out.sae_out.detach().float() - x).square().sum(1).mean()
        return [float(error), int((out.feature_acts.to_dense() > 0).sum()) / len(x)]

    return step


def sparsify(job: Job, engine: str, weights: dict[str, Tensor], x: Tensor) -> Step:
    """The body of its Trainer's loop, with the fused Adam. Chunks are its micro_acc_steps."""
    from sparsify import SparseCoder, SparseCoderConfig

    o, chunk = job.options, int(engine.split()[-2])
    coder = SparseCoder(job.width, SparseCoderConfig(num_latents=int(o["features"]), k=int(o["k"])))
    state = {"encoder.weight": weights["W_enc"].T, "encoder.bias": weights["b_enc"]}
    coder.load_state_dict(state | {key: weights[key] for key in ("W_dec", "b_dec")})
    coder, x = coder.to(dtype_of(engine)), x.to(dtype_of(engine))
    optimiser = torch.optim.Adam(coder.parameters(), lr=o["rate"], fused=True)
    fired = torch.zeros(coder.num_latents, dtype=torch.bool)

    def step(report: bool) -> list[float]:
        coder.set_decoder_norm_to_unit_norm()
        variance, error, active = (x - x.mean(0)).square().sum(), 0.0, 0
        for part in x.split(chunk):
            out = coder(part, total_variance=variance)
            out.fvu.backward()
            fired[out.latent_indices.flatten()] = True
            if report:
                error, active = error + float(out.fvu.detach() * variance), active + int((out.latent_acts > 0).sum())
        coder.remove_gradient_parallel_to_decoder_directions()
        optimiser.step()
        optimiser.zero_grad()
        return [error / len(x), active / len(x)]

    return step


def start(job: Job) -> Work:
    torch.compiler.reset()
    torch.set_num_threads(job.threads)
    weights = load_file(Path(job.dir, "sae_weights.safetensors"))
    x = load_file(Path(job.dir, "rows.safetensors"))["x"]
    engines = [f"SAELens {EAGER}", f"SAELens {COMPILE}"]
    if job.options["kind"] == "topk":
        engines = [f"sparsify {chunk} {EAGER}" for chunk in (256, 1024, 4096)] + [f"SAELens sparse {EAGER}", *engines]
    if may_round(job):  # sparsify autocasts only on a GPU
        engines += [f"{how} {e}" for how in (CAST, AUTOCAST) for e in engines if how == CAST or "SAELens" in e]

    def build(engine: str) -> Step:
        return (sparsify if "sparsify" in engine else saelens)(job, engine, weights, x)

    def timed(choice: Choice) -> Callable[[], Any]:
        step = build(choice[0])
        return lambda: step(False)

    engine, _ = fastest(job, job.options["name"], [(e, job.batch) for e in engines], timed)
    if job.prepare:
        return Work(list, 0, "")
    step = build(engine)
    return Work(lambda: step(False), job.batch, engine, step(True), job.batch)


if __name__ == "__main__":
    serve(start, torch.backends.cpu.get_cpu_capability().lower())
