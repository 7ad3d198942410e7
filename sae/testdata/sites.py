"""Saves small models' activations under other tools' names, for origin_test.go.

python sites.py MODELS OUT NAME... writes OUT/NAME.safetensors. A key is "tool name". A
tool is transformers, or TransformerBridge after some processing, such as "+fold_ln".
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models
from transformer_lens.model_bridge import TransformerBridge
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

TOKENS = torch.tensor([[3, 1, 4, 1, 5]])
STEPS = ["fold_ln", "fold_value_biases", "center_writing_weights"]
PROCESSING = [[], STEPS[:1], STEPS[1:2], STEPS]


def of_transformers(folder: Path) -> dict[str, Any]:
    found: dict[str, Any] = {}

    def keep(name: str, _: Any, inputs: Any, output: Any) -> None:
        found[name] = output[0] if isinstance(output, tuple) else output
        found[name + ".input"] = inputs[0] if inputs else None

    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    for name, module in model.named_modules():
        module.register_forward_hook(partial(keep, name))
    model(TOKENS)
    return found


def of_bridge(folder: Path, steps: list[str]) -> dict[str, Any]:
    words = Tokenizer(models.WordLevel({"<s>": 0}, unk_token="<s>"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<s>")
    bridge = TransformerBridge.boot_transformers(
        str(folder), tokenizer=tokenizer, device="cpu", dtype=torch.float32
    )
    if steps:  # as SAELens does
        chosen = {step: step in steps for step in STEPS}
        bridge.process_weights(center_unembed=False, **chosen)
    # A norm of each head has the heads before the positions, unlike every other site.
    return {
        name: x.transpose(1, 2) if "_norm." in name and x.ndim == 4 else x
        for name, x in bridge.run_with_cache(TOKENS)[1].items()
    }


def main() -> None:
    torch.set_grad_enabled(False)
    for model in sys.argv[3:]:
        folder = Path(sys.argv[1]) / model
        tools = {"transformers": of_transformers(folder)}
        for steps in PROCESSING:
            tools["+".join(["bridge", *steps])] = of_bridge(folder, steps)
        tensors = {
            f"{tool} {name}": x.float().clone(memory_format=torch.contiguous_format)
            for tool, found in tools.items()
            for name, x in found.items()
            if isinstance(x, torch.Tensor)
        }
        save_file(tensors, Path(sys.argv[2]) / f"{model}.safetensors")


if __name__ == "__main__":
    main()
