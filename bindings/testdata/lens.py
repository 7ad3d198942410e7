"""Records what TransformerLens finds in GPT-2, with its default processing of the weights."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from transformer_lens import FactoredMatrix
from transformer_lens.model_bridge import TransformerBridge
from transformer_lens.utilities import composition_scores


def main() -> None:
    torch.set_grad_enabled(False)
    model = TransformerBridge.boot_transformers("openai-community/gpt2", device="cpu")
    model.enable_compatibility_mode()
    ov, qk = (
        FactoredMatrix(model.W_V, model.W_O),
        FactoredMatrix(model.W_Q, model.W_K.mT),
    )
    found = {
        name: composition_scores(ov[4, 11], right)
        for name, right in {"q": qk, "k": qk.T, "v": ov}.items()
    }
    for scores in found.values():
        scores[:5] = 0

    _, cache = model.run_with_cache(
        "When Mary and John went to the store, John gave a drink to"
    )
    heads = cache.stack_head_results(layer=-1, pos_slice=-1)
    found["logits"] = cache.logit_attrs(heads, " Mary", " John", pos_slice=-1).view(
        12, 12
    )

    _, cache = model.run_with_cache(
        torch.tensor([[50256] + [i % 20 * 997 + 300 for i in range(40)]])
    )
    found["induction"] = torch.stack(
        [
            cache["pattern", layer][0].diagonal(-19, -2, -1).mean(-1)
            for layer in range(12)
        ]
    )
    save_file(
        {name: x.contiguous() for name, x in found.items()},
        Path(__file__).parent / "lens.safetensors",
    )


main()
