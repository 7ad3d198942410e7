"""Saves small random models with transformers, and records samples of what it computes in float64 with them and with published ones."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).parent
PUBLISHED = [
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "EleutherAI/pythia-70m",
    "HuggingFaceTB/SmolLM2-135M",
]
SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 320,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": None,
}
GROUPED = {"intermediate_size": 40, "num_key_value_heads": 2, "head_dim": 12}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
# Some carry keys of other families, which have no effect.
SMALL: dict[str, tuple[str, dict[str, Any]]] = {
    "gpt2": (
        "gpt2",
        {
            "n_inner": 40,
            "scale_attn_by_inverse_layer_idx": True,
            "use_parallel_residual": True,
        },
    ),
    "parallel": ("gpt_neox", {"intermediate_size": 40, "rotary_pct": 0.5}),
    "sequential": (
        "gpt_neox",
        {
            "intermediate_size": 40,
            "use_parallel_residual": False,
            "rotary_pct": 0.4,
            "rope_scaling": {"type": "linear", "factor": 2.0},
        },
    ),
    "llama": (
        "llama",
        {
            **GROUPED,
            "rope_parameters": LLAMA3,
            "layer_norm_eps": 0.5,
            "hidden_activation": "relu",
            "final_logit_softcapping": 1.0,
        },
    ),
    "gemma2": (
        "gemma2",
        {
            **GROUPED,
            "sliding_window": 20,
            "query_pre_attn_scalar": 7,
            "attn_logit_softcapping": 2.0,
            "final_logit_softcapping": 3.0,
        },
    ),
}
TEXT = "".join(
    f"On day {day}, the mouse left its corner, passed {day * 7} walls and found the cheese.\n"
    for day in range(16)
)
SAMPLES = 128


def sample(x: torch.Tensor) -> torch.Tensor:
    """The largest size, then values from all over x."""
    flat = x.detach().flatten().float()
    picked = flat[torch.arange(SAMPLES) * 2654435761 % len(flat)]
    return torch.cat([flat.abs().max()[None], picked])


def compute(source: Any, ids: torch.Tensor, gradients: bool) -> dict[str, torch.Tensor]:
    # Only eager attention shows its patterns, but it rounds scores to float32.
    attention = "eager" if gradients else "sdpa"
    model = AutoModelForCausalLM.from_pretrained(
        source, dtype=torch.float64, attn_implementation=attention
    ).eval()
    seen: dict[str, torch.Tensor] = {}

    def watch(module: torch.nn.Module, site: str) -> None:
        module.register_forward_hook(
            lambda _m, _x, y: seen.__setitem__(
                site, y[0] if isinstance(y, tuple) else y
            )
        )

    base = model.base_model
    for layer, block in enumerate(base.h if hasattr(base, "h") else base.layers):
        heads = next(
            getattr(block, name)
            for name in ["attn", "attention", "self_attn"]
            if hasattr(block, name)
        )
        normed = hasattr(block, "post_feedforward_layernorm")
        watch(
            block.post_attention_layernorm if normed else heads,
            f"blocks.{layer}.hook_attn_out",
        )
        watch(
            block.post_feedforward_layernorm if normed else block.mlp,
            f"blocks.{layer}.hook_mlp_out",
        )
        watch(block, f"blocks.{layer}.hook_resid_post")
    with torch.set_grad_enabled(gradients):
        out = model(ids[None], labels=ids[None], output_attentions=gradients)
    seen |= {"logits": out.logits, "loss": out.loss}
    if gradients:
        seen |= {
            f"blocks.{layer}.attn.hook_pattern": x
            for layer, x in enumerate(out.attentions)
        }
        out.loss.backward()
        saved = "embed_out" if model.config.model_type == "gpt_neox" else "lm_head"
        seen |= {
            f"gradient {name.replace('lm_head', saved)}": weight.grad
            for name, weight in model.named_parameters()
        }
    return seen


def record(source: Any, ids: torch.Tensor, gradients: bool) -> dict[str, torch.Tensor]:
    seen = compute(source, ids, gradients)
    return {"ids": ids.float(), **{name: sample(x) for name, x in seen.items()}}


def main() -> None:
    torch.manual_seed(1)
    expected = {}
    for name, (family, settings) in SMALL.items():
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(family, **SIZES, **settings)
        )
        for weight in model.parameters():
            weight.data += 0.2 * torch.randn_like(weight)
        model.to(
            torch.float16 if name in ["gpt2", "parallel"] else torch.bfloat16
        ).save_pretrained(
            HERE / name, max_shard_size="24KB" if name == "llama" else "1GB"
        )
        (HERE / name / "generation_config.json").unlink()
        expected[name] = record(HERE / name, torch.randint(50, [300]), gradients=True)
    for name in PUBLISHED:
        expected[name] = record(
            name,
            torch.tensor(AutoTokenizer.from_pretrained(name)(TEXT)["input_ids"]),
            gradients=False,
        )
    save_file(
        {
            f"{name}:{key}": x
            for name, all_ in expected.items()
            for key, x in all_.items()
        },
        HERE / "expected.safetensors",
    )


main()
