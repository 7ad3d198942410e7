"""Saves small random models with transformers, and records samples of what it computes in float64 with them and with published ones.

Usage: python layers.py [NAME ...], to redo only those.
"""

import copy
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image, ImageDraw
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoTokenizer, ViTImageProcessorPil

HERE = Path(__file__).parent
PICTURE = HERE / "picture.png"
PUBLISHED = [
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "EleutherAI/pythia-70m",
    "HuggingFaceTB/SmolLM2-135M",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "google/vit-base-patch16-224",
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
YARN = {
    "rope_type": "yarn",
    "rope_theta": 500.0,
    "factor": 5.0,
    "original_max_position_embeddings": 64,
}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 500.0,
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.2, 1.5],
    "long_factor": [1.5, 3.0, 7.0],
}
PHI3 = {"intermediate_size": 40, "num_key_value_heads": 2}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 12}
GEMMA3 = {
    **GROUPED,
    "sliding_window": 20,
    "query_pre_attn_scalar": 7,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
TOWER = {
    "hidden_size": 4,
    "intermediate_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 8,
    "patch_size": 2,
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
    "mistral": ("mistral", {**GROUPED, "sliding_window": 20}),
    "qwen2": (
        "qwen2",
        {
            **GROUPED,
            "use_sliding_window": True,
            "sliding_window": 20,
            "max_window_layers": 1,
        },
    ),
    "qwen3": (
        "qwen3",
        {**GROUPED, "tie_word_embeddings": True, "rope_parameters": YARN},
    ),
    "experts": ("qwen3_moe", {**GROUPED, **EXPERTS, "norm_topk_prob": True}),
    "sparse": ("qwen3_moe", {**GROUPED, **EXPERTS, "mlp_only_layers": [0]}),
    "gemma3": ("gemma3_text", GEMMA3),
    "vision": (
        "gemma3",
        {
            "text_config": {**SIZES, **GEMMA3},
            "vision_config": TOWER,
            "mm_tokens_per_image": 4,
        },
    ),
    "phi3": (
        "phi3",
        {**PHI3, "original_max_position_embeddings": 64, "rope_parameters": LONGROPE},
    ),
    "short": (
        "phi3",
        {
            **PHI3,
            "original_max_position_embeddings": 310,
            "rope_parameters": LONGROPE,
            "sliding_window": 20,
        },
    ),
    "olmo2": ("olmo2", GROUPED),
    "granite": (
        "granite",
        {
            **GROUPED,
            "embedding_multiplier": 3.0,
            "residual_multiplier": 0.4,
            "attention_multiplier": 0.1,
            "logits_scaling": 2.0,
        },
    ),
    "bert": ("bert", {"intermediate_size": 40, "num_labels": 3}),
    "tagger": ("bert", {"intermediate_size": 40, "num_labels": 3}),
    "roberta": ("roberta", {"intermediate_size": 40, "pad_token_id": 1}),
    "distilbert": ("distilbert", {"hidden_dim": 40}),
    "vit": ("vit", {"intermediate_size": 40, "image_size": 20, "patch_size": 4}),
}
HEADS = {
    "vision": "ImageTextToText",
    "bert": "SequenceClassification",
    "tagger": "TokenClassification",
    "roberta": "SequenceClassification",
    "distilbert": "MaskedLM",
    "vit": "ImageClassification",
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


def watch_blocks(model: Any, seen: dict[str, torch.Tensor]) -> None:
    """Notes what each block of a decoder adds to the residual stream, and the sum."""

    def watch(module: torch.nn.Module, site: str) -> None:
        module.register_forward_hook(
            lambda _m, _x, y: seen.__setitem__(
                site, y[0] if isinstance(y, tuple) else y
            )
        )

    base = getattr(model.base_model, "language_model", model.base_model)
    for layer, block in enumerate(base.h if hasattr(base, "h") else base.layers):
        watch(block, f"blocks.{layer}.hook_resid_post")
        if hasattr(block, "post_feedforward_layernorm"):
            heads, mlp = (
                block.post_attention_layernorm,
                block.post_feedforward_layernorm,
            )
        else:
            names = ["attn", "attention", "self_attn"]
            heads, mlp = (
                next(getattr(block, name) for name in names if hasattr(block, name)),
                block.mlp,
            )
        if not hasattr(block, "residual_multiplier"):
            watch(heads, f"blocks.{layer}.hook_attn_out")
            watch(mlp, f"blocks.{layer}.hook_mlp_out")


def gradients(model: Any, every: bool) -> dict[str, torch.Tensor]:
    """By their names in files, which saving them gives. Those that should be 0, as a key bias's, are left out."""
    for weight in model.parameters():
        weight.data = torch.zeros_like(weight) if weight.grad is None else weight.grad
    with tempfile.TemporaryDirectory() as folder:
        model.float().save_pretrained(folder)
        saved = load_file(Path(folder) / "model.safetensors")
    return {
        "gradient "
        + name.removeprefix("language_model.")
        .replace("Norm.gamma", "Norm.weight")
        .replace("Norm.beta", "Norm.bias"): x
        for name, x in saved.items()
        if x.abs().max() > 1e-7 and (every or ".0." in name)
    }


def compute(name: str, ids: torch.Tensor) -> dict[str, torch.Tensor]:
    small = name in SMALL
    source = HERE / name if small else name
    kind = AutoConfig.from_pretrained(source).architectures[0]
    # Only eager attention shows its patterns, but it rounds scores to float32.
    options = {
        "attn_implementation": "eager" if small else "sdpa",
        "experts_implementation": "eager",
    }
    model = (
        getattr(transformers, kind)
        .from_pretrained(source, dtype=torch.float64, **options)
        .eval()
    )
    seen: dict[str, torch.Tensor] = {}
    if model.can_generate():
        watch_blocks(model, seen)
        out = model(ids[None], output_attentions=small)
        # The model's own loss is in float32.
        loss = seen["loss"] = torch.nn.functional.cross_entropy(
            out.logits[0, :-1], ids[1:]
        )
    else:
        inputs, site = ids[None], "hook_normalized_resid_post"
        if model.config.model_type == "vit":
            pixels = ViTImageProcessorPil.from_pretrained(source)(
                Image.open(PICTURE), return_tensors="pt"
            )
            inputs, site = pixels["pixel_values"].double(), "hook_resid_post"
            seen["pixels"] = inputs
        out = model(inputs, output_attentions=small, output_hidden_states=True)
        seen |= {
            f"blocks.{layer}.{site}": x for layer, x in enumerate(out.hidden_states[1:])
        }
        loss = -out.logits.log_softmax(-1)[..., 1].sum()
    seen |= {
        f"blocks.{layer}.attn.hook_pattern": x
        for layer, x in enumerate(out.attentions or [])
    }
    loss.backward()
    return seen | {"logits": out.logits} | gradients(model, every=small)


def save_small(name: str) -> None:
    family, settings = SMALL[name]
    config = AutoConfig.for_model(
        family, **({} if name == "vision" else SIZES) | copy.deepcopy(settings)
    )
    model = getattr(
        transformers, "AutoModelFor" + HEADS.get(name, "CausalLM")
    ).from_config(config)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    model.to(torch.float16 if name in ["gpt2", "parallel"] else torch.bfloat16)
    model.save_pretrained(
        HERE / name, max_shard_size="24KB" if name == "llama" else "1GB"
    )
    (HERE / name / "generation_config.json").unlink(missing_ok=True)
    if name == "vit":
        ViTImageProcessorPil(
            size={"height": 20, "width": 20}, resample=3, image_mean=[0.4, 0.5, 0.6]
        ).save_pretrained(HERE / name)


def draw_picture() -> None:
    picture = Image.new("RGB", (301, 187), "skyblue")
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 130, 301, 187), "darkgreen")
    pen.rectangle((90, 80, 190, 150), "white")
    pen.polygon([(80, 80), (140, 30), (200, 80)], "firebrick")
    pen.ellipse((230, 15, 275, 60), "gold")
    picture.save(PICTURE)


def main() -> None:
    draw_picture()
    path = HERE / "expected.safetensors"
    expected = load_file(path) if sys.argv[1:] else {}
    for name in sys.argv[1:] or [*SMALL, *PUBLISHED]:
        torch.manual_seed(1)
        ids = torch.randint(2, 50, [300])
        if name in SMALL:
            save_small(name)
        elif "vit" not in name:
            ids = torch.tensor(AutoTokenizer.from_pretrained(name)(TEXT)["input_ids"])
        expected = {
            key: x.clone()
            for key, x in expected.items()
            if not key.startswith(name + ":")
        }
        expected |= {
            f"{name}:{key}": sample(x) for key, x in compute(name, ids).items()
        }
        expected[f"{name}:ids"] = ids.float()
        save_file(expected, path)


main()
