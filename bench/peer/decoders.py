"""What the workers on the processor and on a GPU do with a decoder of transformers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def blocks_of(model: Any) -> Any:
    return model.transformer.h if hasattr(model, "transformer") else model.model.layers


def attention_of(block: Any) -> Any:
    return block.attn if hasattr(block, "attn") else block.self_attn


def read(model: Any, ids: Tensor) -> Any:
    """Keeps every block's output, and gives the last logits."""
    with torch.no_grad():
        return model(ids, use_cache=False, logits_to_keep=1, output_hidden_states=True)


def steer(model: Any) -> None:
    blocks_of(model)[1].register_forward_pre_hook(lambda _, x: (x[0] + 0.01, *x[1:]))


def patch_heads(model: Any, ids: Tensor) -> Callable[[], list[Tensor]]:
    """Gives the sweep of patchHeads in ../language.go. All of a layer's heads go as one batch."""
    heads = model.config.num_attention_heads
    writers = [a.c_proj if hasattr(a, "c_proj") else a.o_proj for a in map(attention_of, blocks_of(model))]

    @torch.no_grad()
    def first_logits(x: Tensor) -> Any:
        return model(x, use_cache=False, logits_to_keep=1).logits[:, -1, 0].clone()

    clean: list[Tensor] = []
    handles = [writer.register_forward_pre_hook(lambda _, x: clean.append(x[0])) for writer in writers]
    first_logits(ids.roll(-1, 0))
    for handle in handles:
        handle.remove()

    def patched(layer: int) -> Any:
        def hook(_module: Any, x: tuple[Tensor]) -> None:
            z, donor = x[0].view(heads, *ids.shape, heads, -1), clean[layer].view(*ids.shape, heads, -1)
            z.diagonal(dim1=0, dim2=3).copy_(donor.movedim(2, -1))

        with writers[layer].register_forward_pre_hook(hook):
            return first_logits(ids.repeat(heads, 1))

    return lambda: [torch.cat([patched(layer) for layer in range(len(writers))])]
