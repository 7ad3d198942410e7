"""The worker that reads, patches and generates with transformers on a GPU.

The compiled ways compile one block, which then serves for all. Only transformers'
own generate compiles the whole model.
"""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional as F
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from decoders import attention_of, blocks_of, patch_heads, read, steer
from gpu import DEVICE, Contest, Step, compete, graphed
from protocol import Job


def attend(module: Any, q: Tensor, k: Tensor, v: Tensor, *args: Any, **options: Any) -> Any:
    """No fused kernel for float32 lets heads share keys, so there each head gets a copy."""
    if q.dtype == torch.float32 and args[0] is None and q.shape[1] > k.shape[1]:
        k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=options["scaling"]).transpose(
            1, 2
        ).contiguous(), None
    return sdpa_attention_forward(module, q, k, v, *args, **options)


def twin(model: Any) -> Any:
    """A copy that shares the weights, and whose attention makes no mask of its own.

    While it is compiled or captured, transformers would make one, which rules out FlashAttention.
    """
    other = copy.deepcopy(model, {id(p): p for p in model.parameters()})
    transformers.AttentionInterface.register("unmasked", attend)
    other.config._attn_implementation = "unmasked"
    return other


def compile_blocks(model: Any, wanted: Callable[[Any, Tensor], bool]) -> Any:
    """Compiles each block, for the calls on a block and its input that are wanted."""

    def forward(block: Any, eager: Any, compiled: Any, x: Tensor, *args: Any, **options: Any) -> Any:
        return (compiled if wanted(block, x) else eager)(x, *args, **options)

    read(model, torch.zeros(1, 1, dtype=torch.long, device=DEVICE))
    for block in blocks_of(model):
        attention_of(block)._forward_hooks.clear()  # which read has added for patterns, and which do not compile
        compiled = torch.compile(block.forward, dynamic=False, fullgraph=True)
        block.forward = partial(forward, block, block.forward, compiled)
    return model


def unhooked(block: Any, _x: Tensor) -> bool:
    """Compiled code would not notice a hook that comes and goes."""
    return not any(part._forward_pre_hooks for part in attention_of(block).children())


def reader(model: Any, ids: Tensor) -> Step:
    return lambda: [read(model, ids).logits]


def generator(model: Any, ids: Tensor, new: int, **options: Any) -> Step:
    model.generation_config.eos_token_id = None
    mask = torch.ones_like(ids)
    return lambda: model.generate(ids, attention_mask=mask, max_new_tokens=new, do_sample=False, **options)


def give_own_cache(block: Any, layer: Any) -> None:
    """Makes a block the first of a cache that has only its layer, so that all blocks run the same code."""
    own, forward = transformers.Cache(layers=[layer]), block.forward
    attention_of(block).layer_idx = 0

    def swap(x: Any) -> Any:
        return own if isinstance(x, transformers.Cache) else x

    block.forward = lambda *args, **options: forward(*map(swap, args), **{k: swap(x) for k, x in options.items()})


def greedy_loop(model: Any, ids: Tensor, new: int) -> Step:
    """Generates with a static cache, a CUDA graph for each token, and no look at the tokens until the end."""
    prompt = ids.shape[1]
    cache = transformers.StaticCache(config=model.config, max_cache_len=prompt + new)
    for block, layer in zip(blocks_of(model), cache.layers):
        give_own_cache(block, layer)
    places = torch.arange(prompt + new, device=DEVICE)
    text, last = ids.new_zeros(len(ids), prompt + new), places[:1].clone()
    text[:, :prompt] = ids

    def extend(at: Tensor) -> None:
        mask = (places <= at[:, None]).expand(len(ids), 1, -1, -1)
        out = model(text[:, at], attention_mask=mask, position_ids=at[None], past_key_values=cache, logits_to_keep=1)
        last.copy_(at[-1:] + 1)
        text.index_copy_(1, last, out.logits.argmax(-1))

    def start() -> None:
        cache.reset()
        extend(places[:prompt])

    start()
    begin, advance = graphed(start), graphed(lambda: extend(last))

    def generate() -> Tensor:
        begin()
        for _ in range(new - 1):
            advance()
        return text

    return generate


def enter(job: Job) -> Contest:
    o, folder = job.options, Path(job.dir).parent / job.options["model"]
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, o["precision"]))
    model, ids = model.to(DEVICE).eval(), torch.tensor(o["texts"], device=DEVICE)
    if o["task"] == "generate":
        contest = Contest(len(ids) * o["new"], outputs=[read(twin(model), ids).logits])
        steer(model)
        contest.ways = {
            "generate": lambda: generator(model, ids, o["new"]),
            # This goes before the graphs below, as capturing its own frees the cuBLAS workspaces that they use.
            "generate, static cache, compiled": lambda: warmed(
                generator(model, ids, o["new"], cache_implementation="static")
            ),
            "greedy loop, graph": lambda: greedy_loop(twin(model), ids, o["new"]),
            "greedy loop, compiled, graph": lambda: greedy_loop(
                compile_blocks(twin(model), lambda _, x: x.shape[1] == 1), ids, o["new"]
            ),
        }
        return contest
    task, contest = reader, Contest(ids.numel(), late=o["task"] == "read")
    if o["task"] == "patch":
        task = patch_heads
        contest.items *= model.config.num_hidden_layers * model.config.num_attention_heads
    contest.add("eager", partial(task, twin(model), ids))
    contest.add("compiled", partial(task, compile_blocks(twin(model), unhooked), ids))
    return contest


def warmed(step: Step) -> Step:
    """The second call, with the first's cache, may compile or capture again."""
    step()
    return step


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    compete(enter, f", transformers {transformers.__version__}")
