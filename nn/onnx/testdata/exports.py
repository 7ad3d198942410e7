"""Exports networks with both of torch's exporters, each beside what PyTorch gave for it.

    python exports.py FOLDER [NAME...]

NAME.safetensors has "in/INPUT", "out/OUTPUT", "seed/OUTPUT", and the gradient of
the outputs times their seeds as "grad/MODULE". The exports are NAME.HOW.onnx.
"""

import logging
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from networks import build
from safetensors.torch import save_file
from torch import Tensor, nn

DYNAMIC = ("script", "dynamo")
WAYS: dict[str, tuple[str, ...]] = dict.fromkeys(
    ["nature", "impala-bytes", "gaussian", "resnet18", "mobile"], DYNAMIC
)
WAYS |= dict.fromkeys(
    ["impala", "convlstm", "gru", "encoder"], (*DYNAMIC, "script-1", "dynamo-4")
)
# The newer exporter cannot give this one's LSTM a dynamic batch.
WAYS["reader"] = ("script", "dynamo-1")


def record(
    model: nn.Module,
    inputs: dict[str, Tensor],
    names: list[str],
    module: str,
    path: Path,
) -> None:
    seen: list[Tensor] = []
    hook = model.get_submodule(module).register_forward_hook(
        lambda _m, _i, out: seen.append(out)
    )
    results: Any = model(**inputs)
    hook.remove()
    outputs = dict(zip(names, [results] if isinstance(results, Tensor) else results))
    seeds = {name: torch.randn(value.shape) for name, value in outputs.items()}
    (gradient,) = torch.autograd.grad(
        [(outputs[name] * seeds[name]).sum() for name in names], seen[0]
    )
    groups = {"in": inputs, "out": outputs, "seed": seeds, "grad": {module: gradient}}
    save_file(
        {
            f"{g}/{k}": v.detach().float().contiguous()
            for g, group in groups.items()
            for k, v in group.items()
        },
        path,
    )


def export(name: str, how: str, folder: Path) -> None:
    """how is an exporter, and then perhaps the size of a batch that is fixed."""
    exporter, _, fixed = how.partition("-")
    model, inputs, outputs, _ = build(name, int(fixed or 2))
    options: dict[str, Any] = {}
    if exporter == "dynamo" and not fixed:
        batch = torch.export.Dim("batch")
        options = {"dynamic_shapes": [{0: batch}] * len(inputs)}
    elif not fixed:
        options = {"dynamic_axes": {key: {0: "batch"} for key in [*inputs, *outputs]}}
    path = folder / f"{name}.{how}.onnx"
    torch.onnx.export(model, tuple(inputs.values()), path, input_names=list(inputs), output_names=outputs,
                      dynamo=exporter == "dynamo", verbose=False, **options)  # fmt: skip


def minilm(folder: Path) -> None:
    from transformers import AutoModel, AutoTokenizer

    source = "sentence-transformers/all-MiniLM-L6-v2"
    texts = [
        "The mouse runs to the top right corner, wherever the cheese is.",
        "A short one.",
        "Is it going for the gem?",
    ]
    inputs = dict(
        AutoTokenizer.from_pretrained(source)(texts, padding=True, return_tensors="pt")
    )
    model = AutoModel.from_pretrained(source, return_dict=False).eval()
    record(
        model,
        inputs,
        ["last_hidden_state"],
        "encoder.layer.2.intermediate.dense",
        folder / "minilm.safetensors",
    )
    (folder / "minilm.published.onnx").symlink_to(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    torch.backends.mha.set_fastpath_enabled(False)
    into = Path(sys.argv[1])
    for network in sys.argv[2:] or WAYS:
        if network == "minilm":
            minilm(into)
            continue
        model, inputs, outputs, module = build(network, 3)
        record(model, inputs, outputs, module, into / f"{network}.safetensors")
        for way in WAYS[network]:
            export(network, way, into)
