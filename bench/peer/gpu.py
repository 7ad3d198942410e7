"""The worker for the cases on a GPU: PyTorch eager, in CUDA graphs, and compiled.

Frames wait on the GPU as floats, and results are left there. Without a GPU it
runs eagerly on the processor, which only a quick run accepts.
"""

import copy
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from impala import Impala, read_frames
from protocol import REPLIES, Job, Work, serve

RATE = 1e-5
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LAYOUTS = {"NHWC": torch.channels_last, "NCHW": torch.contiguous_format}
Step = Callable[[], Any]


def match_precision() -> None:
    """PyTorch's convolutions use TF32 unless told not to, and loupe's only if told to."""
    tf32 = os.environ.get("LOUPE_CUDA_PRECISION") == "tf32"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32


def finish() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def graphed(step: Step) -> Step:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(owner: Step = step) -> None:  # which keeps alive the tensors that the graph reads
        graph.replay()

    return replay


def paced(step: Step, overlap: bool) -> Step:
    """Waits for each call, or with overlap only for the one before, as a training loop may."""
    if DEVICE != "cuda":
        return step
    running: list[torch.cuda.Event] = []

    def run() -> None:
        step()
        running.append(torch.cuda.current_stream().record_event())
        if len(running) > overlap:
            running.pop(0).synchronize()

    return run


def seconds(step: Step) -> float:
    times = []
    for _ in range(4):
        finish()
        start = time.perf_counter()
        step()
        finish()
        times.append(time.perf_counter() - start)
    return min(times)


class Task:
    """One way to do the job. Each has weights of its own."""

    def __init__(self, job: Job, initial: Impala, frames: Tensor, layout: str, batch: int, compiled: bool) -> None:
        self.model = copy.deepcopy(initial).to(DEVICE)
        for p in self.model.parameters():
            if p.ndim == 4:
                p.data = p.data.contiguous(memory_format=LAYOUTS[layout])
        self.call: Any = torch.compile(self.model, dynamic=False, fullgraph=True) if compiled else self.model
        self.chunks = [x.contiguous(memory_format=LAYOUTS[layout]) for x in frames.split(batch)]
        self.actions = torch.arange(batch, device=DEVICE) % 15
        self.optimiser = torch.optim.Adam(self.model.parameters(), lr=RATE, fused=True, capturable=DEVICE == "cuda")
        self.step: Step = self.train if job.task == "train" else self.infer

    def infer(self) -> list[Tensor]:
        return [torch.cat(parts) for parts in zip(*(self.call(x) for x in self.chunks))]

    def train(self) -> None:
        self.optimiser.zero_grad()
        with torch.enable_grad():
            logits, value = self.call(self.chunks[0])
            (F.cross_entropy(logits, self.actions) + (value - 1).square().mean()).backward()
        self.optimiser.step()

    def outputs(self) -> list[Any]:
        """Those of the same task in ../worker.go."""
        before = self.infer()
        if self.step == self.infer:
            return [x.cpu() for x in before]
        self.train()
        named: dict[str, Any] = {name.replace("/", "."): p.grad for name, p in self.model.layers.named_parameters()}
        return [named[name].cpu() for name in sorted(named)] + [(self.infer()[0] - before[0]).cpu()]


def start(job: Job) -> Work:
    if DEVICE != "cuda" and not job.quick:
        sys.exit("PyTorch finds no GPU")
    torch.compiler.reset()
    initial, frames = Impala(Path(job.dir, "weights.safetensors")), read_frames(job.dir).to(DEVICE)
    outputs = Task(job, initial, frames, "NHWC", len(frames), False).outputs()
    tried: list[tuple[float, str, str, int, Step]] = []

    def attempt(layout: str, batch: int, compiled: bool) -> None:
        engine, step = "compiled" if compiled else "eager", Task(job, initial, frames, layout, batch, compiled).step
        tried.append((seconds(step), engine, layout, batch, step))
        if DEVICE == "cuda":
            step = graphed(Task(job, initial, frames, layout, batch, compiled).step)
            tried.append((seconds(step), engine + "+graph", layout, batch, step))

    for layout in LAYOUTS:
        for batch in {len(frames)} if job.task == "train" else {min(size, len(frames)) for size in (512, 2048)}:
            attempt(layout, batch, False)
    if not job.quick:  # compiling takes too long to try more than the best layout and batch
        attempt(*min(tried, key=lambda t: t[0])[2:4], True)
    print(f"{job.task}, width {job.width}, frames/s:", [(round(job.n / t[0]), *t[1:4]) for t in tried], file=sys.stderr)
    _, engine, layout, batch, step = min(tried, key=lambda t: t[0])
    return Work(paced(step, job.task == "train"), len(frames), f"{engine}, {layout}", outputs, batch)


def describe() -> None:
    """Prints PyTorch's version, and then the path of its cuBLAS."""
    print(f"PyTorch {torch.__version__} on {DEVICE}", file=REPLIES)
    torch.eye(2, device=DEVICE).matmul(torch.eye(2, device=DEVICE))
    loaded = Path("/proc/self/maps").read_text().split()
    print(next((path for path in loaded if "/libcublas.so." in path), ""), file=REPLIES)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    match_precision()
    if sys.argv[1:] == ["about"]:
        describe()
    else:
        serve(start, DEVICE)
