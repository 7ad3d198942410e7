"""Writes other libraries' transcoders for the GPT-2 in FOLDER/model, and the last layer's outputs: transcoders.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import torch
from sae_lens.registry import get_sae_class
from sae_lens.saes.sae import SAEMetadata
from safetensors.torch import save_file
from sparsify import SparseCoder, SparseCoderConfig
from transformers import AutoModelForCausalLM

WIDTH, FEATURES = 16, 24


def scrambled(module: torch.nn.Module) -> None:
    for name, weight in module.named_parameters():
        weight.copy_(
            torch.rand_like(weight)
            if name == "threshold"
            else torch.randn_like(weight) / 4
        )


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    folder = Path(sys.argv[1])
    model = AutoModelForCausalLM.from_pretrained(folder / "model")
    inputs: list[torch.Tensor] = []
    for block in model.transformer.h:
        block.mlp.register_forward_pre_hook(lambda _, args: inputs.append(args[0][0]))
    model(torch.tensor([[256, 1, 2, 3, 4]]))
    expected = {}
    for layer, x in enumerate(inputs):
        hooks = {
            "hook_name": f"blocks.{layer}.ln2.hook_normalized",
            "hook_name_out": f"blocks.{layer}.hook_mlp_out",
        }
        for name in ("transcoder", "jumprelu_skip_transcoder", "topk_skip_transcoder"):
            kind, config = get_sae_class(name)
            metadata = SAEMetadata(model_class_name="HookedTransformer", **hooks)
            own = {"k": 3} if "topk" in name else {}
            lens = kind(
                config(
                    d_in=WIDTH,
                    d_out=WIDTH,
                    d_sae=FEATURES,
                    apply_b_dec_to_input=False,
                    metadata=metadata,
                    **own,
                )
            )
            scrambled(lens)
            lens.save_model(folder / name / str(layer))
            expected[name] = lens(x)
        coder = SparseCoder(
            WIDTH,
            SparseCoderConfig(
                num_latents=FEATURES, k=3, transcode=True, skip_connection=True
            ),
        )
        scrambled(coder)
        coder.save_to_disk(folder / "sparsify" / f"h.{layer}.mlp")
        expected["sparsify"] = coder(x, x).sae_out

        # Gemma Scope's layout, whose transcoders read the norm before its gain.
        name, norm = "gemma-scope-2b-pt-transcoders", model.transformer.h[layer].ln_2
        kind, config = get_sae_class("jumprelu_transcoder")
        lens = kind(
            config(d_in=WIDTH, d_out=WIDTH, d_sae=FEATURES, apply_b_dec_to_input=False)
        )
        scrambled(lens)
        place = folder / name / f"layer_{layer}" / "width_24" / "average_l0_3"
        place.mkdir(parents=True)
        np.savez(
            place / "params.npz",
            **{key: value.numpy() for key, value in lens.state_dict().items()},
        )
        expected[name] = lens((x - norm.bias) / norm.weight)
    save_file(
        {name: value.contiguous() for name, value in expected.items()},
        folder / "expected.safetensors",
    )


if __name__ == "__main__":
    main()
