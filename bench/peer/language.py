"""The worker that runs GPT-2 with transformers or TransformerLens."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from decoders import patch_heads
from engines import COMPILE, EAGER, Choice, fastest
from protocol import Job, Work, serve

Step = Callable[[], list[Tensor]]
SITES = ("hook_attn_out", "hook_mlp_out", "hook_resid_post")


def load(job: Job) -> Any:
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(Path(job.dir, "gpt2"), dtype=torch.float32).eval()


def differentiate(logits: Callable[[Tensor], Tensor], model: Any, weight: Tensor, ids: Tensor) -> Step:
    def step() -> list[Tensor]:
        model.zero_grad()
        loss = torch.nn.functional.cross_entropy(logits(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())
        loss.backward()
        assert weight.grad is not None
        return [loss.detach(), weight.grad]

    return step


def with_transformers(job: Job, engine: str, ids: Tensor) -> Step:
    model = load(job)
    blocks, cache = model.transformer.h, {}

    def logits(x: Tensor) -> Any:
        return model(x, use_cache=False).logits

    run = torch.compile(logits, dynamic=False) if engine.endswith(COMPILE) else logits
    if job.task == "gpt2-train":
        return differentiate(run, model, blocks[0].mlp.c_fc.weight, ids)

    def keep(module: Any, key: tuple[int, str]) -> None:
        def hook(_module: Any, _x: Any, y: Any) -> None:
            cache[key] = y[0] if isinstance(y, tuple) else y

        module.register_forward_hook(hook)

    if job.task == "gpt2-cache":
        for layer, block in enumerate(blocks):
            for module, site in zip((block.attn, block.mlp, block), SITES):
                keep(module, (layer, site))
        return torch.no_grad()(lambda: [run(ids), cache[1, "hook_mlp_out"]])

    return patch_heads(model, ids)


def attribute_edges(model: Any, ids: Tensor, steps: int = 5) -> Step:
    model.set_use_attn_result(True)
    model.set_use_split_qkv_input(True)
    model.set_use_hook_mlp_in(True)
    model.requires_grad_(False)
    start, layers, heads = "blocks.0.hook_resid_pre", model.cfg.n_layers, model.cfg.n_heads
    senders = [start]
    reach: dict[str, int] = {}
    for layer in range(layers):
        senders += [f"blocks.{layer}.attn.hook_result", f"blocks.{layer}.hook_mlp_out"]
        reach |= {f"blocks.{layer}.hook_{letter}_input": 1 + layer * (heads + 1) for letter in "qkv"}
        reach[f"blocks.{layer}.hook_mlp_in"] = (layer + 1) * (heads + 1)
    reach[f"blocks.{layers - 1}.hook_resid_post"] = 1 + layers * (heads + 1)

    def by_head(x: Tensor) -> Tensor:
        return x.reshape(ids.numel(), -1, x.shape[-1]).transpose(0, 1).flatten(1)

    def step() -> list[Tensor]:
        with torch.no_grad():
            clean, other = (model.run_with_cache(x, names_filter=senders)[1] for x in (ids, ids.roll(-1, 0)))
        changes, inputs = torch.cat([by_head(other[name] - clean[name]) for name in senders]), {}
        sums: list[Any] = [0] * len(reach)

        def keep(name: str, x: Tensor, hook: Any) -> Tensor:
            inputs[name] = x.view_as(x)
            return inputs[name]

        for i in range(steps):
            between = torch.lerp(clean[start], other[start], (i + 0.5) / steps).requires_grad_()
            hooks = [(start, lambda _, hook, x=between: x)] + [(name, partial(keep, name)) for name in reach]
            metric = model.run_with_hooks(ids, fwd_hooks=hooks, logits_to_keep=1)[:, -1, 0].mean()
            grads = torch.autograd.grad(metric, [inputs[name] for name in reach])
            sums = [total + grad for total, grad in zip(sums, grads)]
        effects = [(changes[:n] @ by_head(total).T).flatten() for n, total in zip(reach.values(), sums)]
        return [torch.cat(effects).sort().values / steps]

    return step


def with_lens(job: Job, ids: Tensor) -> Step:
    from transformer_lens.model_bridge import TransformerBridge

    model = TransformerBridge.boot_transformers(str(Path(job.dir, "gpt2")), device="cpu")
    model.eval()
    if job.task == "gpt2-edges":
        return attribute_edges(model, ids)
    if job.task == "gpt2-train":
        return differentiate(model, model, model.blocks[0].mlp.W_in, ids)
    names = [f"blocks.{layer}.{site}" for layer in range(model.cfg.n_layers) for site in SITES]

    def cached() -> list[Tensor]:
        logits, cache = model.run_with_cache(ids, names_filter=names)
        return [logits, cache["blocks.1.hook_mlp_out"]]

    if job.task == "gpt2-cache":
        return torch.no_grad()(cached)
    with torch.no_grad():
        _, clean = model.run_with_cache(ids.roll(-1, 0), names_filter=lambda name: name.endswith("hook_z"))

    def patched(site: str, head: int) -> Tensor:
        def patch(z: Tensor, hook: Any) -> Tensor:
            z[:, :, head] = clean[site][:, :, head]
            return z

        return torch.as_tensor(model.run_with_hooks(ids, fwd_hooks=[(site, patch)], logits_to_keep=1)[:, -1, 0])

    sites = [f"blocks.{layer}.attn.hook_z" for layer in range(model.cfg.n_layers)]
    return torch.no_grad()(lambda: [torch.cat([patched(s, h) for s in sites for h in range(model.cfg.n_heads)])])


def start(job: Job) -> Work:
    torch.compiler.reset()
    torch.set_num_threads(job.threads)
    ids = torch.tensor(json.loads(Path(job.dir, "texts.json").read_text()))
    config = json.loads(Path(job.dir, "gpt2", "config.json").read_text())
    engines = [f"transformers {EAGER}", f"TransformerLens {EAGER}", f"transformers {COMPILE}"]
    items = ids[:, 1:].numel() if job.task == "gpt2-train" else ids.numel()
    if job.task == "gpt2-patch":
        engines, items = engines[:2], items * config["num_hidden_layers"] * config["num_attention_heads"]
    elif job.task == "gpt2-edges":
        engines = engines[1:2]

    def build(choice: Choice) -> Step:
        return with_lens(job, ids) if "Lens" in choice[0] else with_transformers(job, choice[0], ids)

    choice = fastest(job, job.task, [(engine, items) for engine in engines], build)
    if job.prepare:
        return Work(list, 0, "")
    step = build(choice)
    return Work(step, items, choice[0], [x.clone() for x in step()], job.batch)


if __name__ == "__main__":
    serve(start, torch.backends.cpu.get_cpu_capability().lower())
