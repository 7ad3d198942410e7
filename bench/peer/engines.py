"""PyTorch eager, torch.compile and ONNX Runtime, and the choice of the fastest."""

import copy
import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from torch import Tensor, nn

from protocol import Job, best_time

EAGER, COMPILE, ORT = "eager", "torch.compile", "ONNX Runtime"
Choice = tuple[str, int]  # an engine, perhaps after a library's name, and a batch


def held_to_avx2() -> bool:
    return os.environ.get("ATEN_CPU_CAPABILITY") == "avx2"


# These go before an engine's name. With the first the weights are cast, and with the second they stay float32.
CAST, AUTOCAST = "bfloat16", "autocast"


def may_round(job: Job) -> bool:
    """Whether each side may take its best precision."""
    return bool(job.options) and job.options.get("precision") == "bfloat16"


def dtype_of(engine: str) -> torch.dtype:
    return torch.bfloat16 if CAST in engine.split() else torch.float32


def autocast(engine: str) -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=AUTOCAST in engine.split())


def compiled(module: nn.Module) -> Callable[..., Any]:
    """Compiles for one shape. Freezing acts only where gradients are off."""
    return torch.compile(module, dynamic=False, fullgraph=True, options={"freezing": True})


class Runner:
    """Runs an inference module, whose first argument is a batch of frames, on one engine."""

    def __init__(self, job: Job, module: nn.Module, choice: Choice, example: Sequence[Tensor]) -> None:
        self.engine, self.batch = choice
        if dtype_of(self.engine) != torch.float32:
            module = copy.deepcopy(module).to(dtype_of(self.engine))
        self.call: Callable[..., Any] = module
        if self.engine.endswith(COMPILE):
            self.call = compiled(module)
        elif self.engine == ORT:
            names = [f"in{i}" for i in range(len(example))]
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = job.threads
            options.add_free_dimension_override_by_name("batch", self.batch)
            session = onnxruntime.InferenceSession(export(job, module, names, example), options)
            self.call = lambda *args: session.run(None, dict(zip(names, args)))

    def ready(self, x: Tensor) -> Any:
        """Puts an argument in the form that the engine reads fastest."""
        return x.contiguous().numpy() if self.engine == ORT else x.to(dtype_of(self.engine))

    def chunks(self, frames: Tensor) -> list[Any]:
        """Cuts frames into batches. The last is padded, so that there is only one shape."""
        parts = list(frames.split(self.batch))
        if len(parts[-1]) < self.batch:
            padded = parts[-1][torch.arange(self.batch) % len(parts[-1])]
            parts[-1] = padded.contiguous(memory_format=torch.channels_last)
        return [self.ready(p) for p in parts]


def export(job: Job, module: nn.Module, names: list[str], example: Sequence[Tensor]) -> Path:
    weights = zlib.crc32(Path(job.dir, "weights.safetensors").read_bytes())  # an export holds its weights
    path = Path(job.cache, f"{type(module).__name__}-{weights:08x}.onnx")
    if not path.exists():
        draft, axes = path.with_suffix(".draft"), {names[0]: {0: "batch"}}
        torch.onnx.export(module, tuple(example), draft, input_names=names, dynamic_axes=axes, dynamo=False)
        draft.replace(path)
    return path


def fastest(job: Job, key: str, choices: list[Choice], build: Callable[[Choice], Callable[[], object]]) -> Choice:
    """Times one batch of each choice. Later runs retime only those that came close, which it remembers under key."""
    if held_to_avx2():
        choices = [c for c in choices if c[0] != ORT]  # it has no such switch
    choices = [c for c in choices if c[0].endswith(job.engine)] or choices
    if job.prepare:
        for choice in [c for c in choices if c[0].endswith(COMPILE)] + [c for c in choices if c[0].endswith(ORT)][:1]:
            build(choice)()
        return choices[0]
    if job.quick:
        return choices[0]
    key += "16" * may_round(job)
    path = Path(job.cache, f"{key}{job.engine}-width{job.width}-batch{job.batch}-threads{job.threads}.json")
    if path.exists():
        known = json.loads(path.read_text())
        choices = sorted((engine, batch) for rate, engine, batch in known[:6] if rate >= 0.9 * known[0][0])
    if len(choices) == 1:
        return choices[0]
    rates = []
    for i, choice in enumerate(choices):
        if i and choice[0] != choices[i - 1][0]:
            time.sleep(0.25)  # the last engine's threads stop spinning
        rates.append((round(choice[1] / best_time(build(choice)), 2), *choice))
    if not path.exists():
        print(f"{path.stem}, items/s: {rates}", file=sys.stderr)
        path.write_text(json.dumps(sorted(rates, reverse=True)))
    _, engine, batch = max(rates)
    return engine, batch
