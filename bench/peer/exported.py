"""The worker that exports a network, and runs the file in ONNX Runtime or sweeps ablations in PyTorch with hooks."""

import importlib
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from engines import EAGER, ORT, Choice, fastest
from protocol import Job, Work, serve

sys.path.append(str(Path(__file__).parents[2] / "nn" / "onnx" / "testdata"))
networks = importlib.import_module("networks")


def pieces(inputs: dict[str, Tensor], batch: int) -> list[dict[str, Tensor]]:
    return [dict(zip(inputs, parts)) for parts in zip(*(x.split(batch) for x in inputs.values()))]


def batches(job: Job, engine: str) -> list[Choice]:
    return [(engine, b) for b in (1, 4, 16, 64, 256) if b <= job.n]


def infer(job: Job, path: Path, inputs: dict[str, Tensor]) -> Work:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(path, options)
    names = sorted(out.name for out in session.get_outputs())

    def feeds(batch: int) -> list[dict[str, Any]]:
        return [{name: x.numpy() for name, x in piece.items()} for piece in pieces(inputs, batch)]

    def one_batch(choice: Choice) -> Callable[[], object]:
        return partial(session.run, names, feeds(choice[1])[0])

    _, batch = fastest(job, f"onnx-{job.options['network']}", batches(job, ORT), one_batch)
    ready = feeds(batch)

    def run() -> list[Any]:
        return [session.run(names, feed) for feed in ready]

    return Work(run, job.n, f"{ORT}, batch {batch}", [np.concatenate(parts) for parts in zip(*run())], batch)


def ablate(job: Job, model: nn.Module, inputs: dict[str, Tensor]) -> Work:
    """The names of the outputs are in order already."""
    if all(x.ndim == 4 for x in inputs.values()):
        inputs = {name: x.contiguous(memory_format=torch.channels_last) for name, x in inputs.items()}
        for weight in model.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)

    def zero(index: int, _module: nn.Module, _inputs: Any, out: Tensor) -> None:
        out.select(1 if out.ndim == 4 else -1, index).zero_()

    def one_batch(choice: Choice) -> Callable[[], object]:
        return partial(model, **pieces(inputs, choice[1])[0])

    _, batch = fastest(job, f"onnx-ablate-{job.options['network']}", batches(job, EAGER), one_batch)

    def run() -> list[Tensor]:
        outputs = []
        for index in range(job.options["ablations"]):
            with model.get_submodule(job.options["module"]).register_forward_hook(partial(zero, index)):
                results = [model(**piece) for piece in pieces(inputs, batch)]
            outputs += [torch.cat(p) for p in zip(*(r if isinstance(r, tuple) else (r,) for r in results))]
        return outputs

    return Work(run, job.n * job.options["ablations"], f"{EAGER} with hooks, batch {batch}", run(), batch)


def start(job: Job) -> Work:
    torch.set_num_threads(job.threads)
    path = Path(job.dir, "model.onnx")
    if job.options["network"] == "minilm":
        hub = importlib.import_module("huggingface_hub")
        shutil.copyfile(hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
        tokens = torch.randint(1000, 30000, (job.n, 128), generator=torch.Generator().manual_seed(1))
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "token_type_ids": tokens * 0}
    else:
        model, inputs, outputs, _ = networks.build(job.options["network"], job.n)
        axes, example = {name: {0: "batch"} for name in [*inputs, *outputs]}, tuple(x[:2] for x in inputs.values())
        with torch.enable_grad():  # without which attention takes a path that cannot be exported
            torch.onnx.export(
                model, example, path, input_names=list(inputs), output_names=outputs, dynamic_axes=axes, dynamo=False
            )
    save_file(inputs, Path(job.dir, "inputs"))
    return ablate(job, model, inputs) if job.options["module"] else infer(job, path, inputs)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    serve(start, torch.backends.cpu.get_cpu_capability().lower())
