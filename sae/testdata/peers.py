"""Has the real libraries save and load autoencoders, for peers_test.go.

write DIR: saves one of each sort, with the features and output that its library gives.
read DIR...: has SAELens load each folder, and saves what it gives for the x there.
activations DIR: saves rows of a language model's residual stream, as the job there asks.
train DIR: trains SAELens's TopK on the rows in DIR, at several rates, and saves each FVU.
"""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import sae_lens
import torch
from sae_lens.config import SAETrainerConfig
from sae_lens.saes.sae import SAEMetadata
from sae_lens.training.sae_trainer import SAETrainer
from safetensors.torch import load_file, save_file
from torch import Tensor

# Square, so that a matrix read the wrong way round still fits.
WIDTH = FEATURES = 12
K = 3
SITE = "blocks.1.hook_resid_post"


def scramble(module: torch.nn.Module) -> None:
    for name, p in module.named_parameters():
        p.data = torch.randn_like(p) * 0.4
        if name == "threshold":
            p.data = p.data.abs()


def expect(
    folder: Path,
    encode: Callable[[Tensor], Tensor],
    forward: Callable[[Tensor], Tensor],
) -> None:
    x = torch.randn(8, WIDTH) + 0.5
    tensors = {"x": x, "features": encode(x), "out": forward(x)}
    save_file(
        {k: v.contiguous() for k, v in tensors.items()}, folder / "expected.safetensors"
    )


def write_saelens(root: Path) -> None:
    L = sae_lens
    sorts: dict[str, tuple[Any, Any, dict[str, Any]]] = {
        "standard": (
            L.StandardSAE,
            L.StandardSAEConfig,
            {"apply_b_dec_to_input": False},
        ),
        "gated": (
            L.GatedSAE,
            L.GatedSAEConfig,
            {"normalize_activations": "constant_norm_rescale"},
        ),
        "topk": (
            L.TopKSAE,
            L.TopKSAEConfig,
            {"k": K, "rescale_acts_by_decoder_norm": True},
        ),
        "jumprelu": (
            L.JumpReLUSAE,
            L.JumpReLUSAEConfig,
            {"normalize_activations": "layer_norm"},
        ),
        "batchtopk": (L.BatchTopKTrainingSAE, L.BatchTopKTrainingSAEConfig, {"k": K}),
        "old-topk": (L.TopKSAE, L.TopKSAEConfig, {"k": K}),
    }
    for name, (cls, config, extra) in sorts.items():
        folder = root / f"saelens-{name}"
        sae = cls(
            config(
                d_in=WIDTH,
                d_sae=FEATURES,
                metadata=SAEMetadata(hook_name=SITE),
                **extra,
            )
        )
        scramble(sae)
        if name == "batchtopk":
            sae.topk_threshold.fill_(0.7)
            sae.save_inference_model(folder)
        else:
            sae.save_model(folder)
        if name == "old-topk":
            old: dict[str, Any] = {
                "architecture": "standard",
                "activation_fn_str": "topk",
                "activation_fn_kwargs": {"k": K},
            }
            old |= {
                "d_in": WIDTH,
                "d_sae": FEATURES,
                "dtype": "float32",
                "hook_point": SITE,
            }
            (folder / "cfg.json").write_text(json.dumps(old))
        loaded = L.SAE.load_from_disk(folder)
        expect(folder, loaded.encode, loaded)
        if name == "batchtopk":
            sae.save_model(root / "saelens-checkpoint")
            expect(root / "saelens-checkpoint", loaded.encode, loaded)


def write_sparsify(root: Path) -> None:
    from sparsify import SparseCoder, SparseCoderConfig

    sorts: dict[str, dict[str, Any]] = {
        "layers.1": {},
        "layers.1.mlp": {"transcode": True, "skip_connection": True},
        "layers.1.attention": {"activation": "groupmax"},
    }
    for name, extra in sorts.items():
        folder = root / "sparsify" / name
        coder = SparseCoder(
            WIDTH, SparseCoderConfig(num_latents=FEATURES, k=K, **extra)
        )
        scramble(coder)
        coder.save_to_disk(folder)

        def encode(x: Tensor, coder: Any = coder) -> Tensor:
            values, indices, _ = coder.encode(x)
            return torch.zeros(len(x), FEATURES).scatter(1, indices, values)

        expect(folder, encode, lambda x, coder=coder: coder(x).sae_out)  # type: ignore[misc]


def write_dictionary_learning(root: Path) -> None:
    for unused in ("nnsight", "zstandard"):  # it needs these only to read activations
        sys.modules[unused] = MagicMock()
    from dictionary_learning import dictionary as D
    from dictionary_learning import utils as U

    size = (WIDTH, FEATURES)
    for ae in (
        D.AutoEncoder(*size),
        D.AutoEncoderNew(*size),
        D.GatedAutoEncoder(*size),
        D.JumpReluAutoEncoder(*size),
        U.AutoEncoderTopK(*size, K),
        U.BatchTopKSAE(*size, K),
        U.MatryoshkaBatchTopKSAE(*size, K, [4, 8]),
    ):
        name = type(ae).__name__
        folder = root / f"dictionary-{name}"
        folder.mkdir(parents=True, exist_ok=True)
        scramble(ae)
        if "TopK" in name:
            ae.threshold.fill_(0.7)
        torch.save(ae.state_dict(), folder / "ae.pt")
        trainer = {
            "dict_class": name,
            "k": K,
            "layer": 1,
            "submodule_name": "resid_post_layer_1",
        }
        (folder / "config.json").write_text(json.dumps({"trainer": trainer}))
        loaded, _ = U.load_dictionary(str(folder), "cpu")
        expect(folder, loaded.encode, loaded)


def write_gemma_scope(root: Path) -> None:
    """Gemma Scope has no library, so SAELens's JumpReLU stands in for its formula."""
    folder = root / "gemma-scope-2b-pt-res" / "layer_1" / "width_12" / "average_l0_3"
    folder.mkdir(parents=True, exist_ok=True)
    sae = sae_lens.JumpReLUSAE(
        sae_lens.JumpReLUSAEConfig(
            d_in=WIDTH, d_sae=FEATURES, apply_b_dec_to_input=False
        )
    )
    scramble(sae)
    np.savez(
        folder / "params.npz", **{k: v.numpy() for k, v in sae.state_dict().items()}
    )
    expect(folder, sae.encode, sae)


def read(folder: Path) -> None:
    sae = sae_lens.SAE.load_from_disk(folder)
    x = load_file(folder / "x.safetensors")["x"]
    save_file(
        {"x": x, "features": sae.encode(x), "out": sae(x)},
        folder / "expected.safetensors",
    )


def activations(folder: Path) -> None:
    from transformers import AutoModel, AutoTokenizer

    job = json.loads((folder / "job.json").read_text())
    tokenizer = AutoTokenizer.from_pretrained(job["model"])
    model = AutoModel.from_pretrained(
        job["model"], dtype=torch.float32, num_hidden_layers=job["layer"]
    )
    model.final_layer_norm = torch.nn.Identity()
    texts = [line for line in Path(job["corpus"]).read_text().splitlines() if line]
    order = iter(torch.randperm(len(texts)).tolist())
    rows = {}
    for part, n in (("train", job["rows"]), ("test", job["rows"] // 16)):
        found: list[Tensor] = []
        while sum(map(len, found)) < n:
            ids = tokenizer(
                texts[next(order)], return_tensors="pt", truncation=True, max_length=128
            ).input_ids
            found.append(model(ids).last_hidden_state[0, 1:])
        rows[part] = torch.cat(found)[:n]
    save_file(rows, folder / "rows.safetensors")


@torch.enable_grad()
def train(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    data = load_file(folder / "rows.safetensors")
    rows, test = data["train"], data["test"]
    steps, batch = job["rows"] // job["batch"], job["batch"]

    def batches() -> Iterator[Tensor]:
        while True:
            yield from rows[
                torch.randperm(len(rows))[: len(rows) // batch * batch]
            ].split(batch)

    scores = {}
    for rate in job["rates"]:
        config = sae_lens.TopKTrainingSAEConfig(
            d_in=rows.shape[1],
            d_sae=job["features"],
            k=job["k"],
            normalize_activations="expected_average_only_in",
        )
        schedule = SAETrainerConfig(
            total_training_samples=job["rows"],
            train_batch_size_samples=batch,
            lr=rate,
            lr_end=rate / 10,
            lr_warm_up_steps=steps // 20,
            lr_decay_steps=steps // 5,
            dead_feature_window=max(steps // 20, 10),
            n_batches_for_norm_estimate=4,
        )
        sae = SAETrainer(schedule, sae_lens.TopKTrainingSAE(config), batches()).fit()
        with torch.no_grad():
            scores[str(rate)] = float(
                (sae(test) - test).square().sum() / (test - test.mean(0)).square().sum()
            )
    (folder / "scores.json").write_text(json.dumps(scores))


if __name__ == "__main__":
    torch.manual_seed(1)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    tasks = {
        "write": (
            write_saelens,
            write_sparsify,
            write_dictionary_learning,
            write_gemma_scope,
        ),
        "read": (read,),
        "activations": (activations,),
        "train": (train,),
    }
    for path in sys.argv[2:]:
        for task in tasks[sys.argv[1]]:
            task(Path(path))
