"""What the workers for single calls share. Each calls_GROUP.py has the twins of ../calls/GROUP.lua."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from protocol import Job, Work, best_time, serve, timed

# The ways to do a call's work, by library. The fastest at each size is the peer.
Ways = Mapping[str, Callable[[], Any]]


class Inputs:
    """What the Lua side has shared."""

    def __init__(self, job: Job) -> None:
        self.n, self.folder = job.n, Path(job.dir)

    def array(self, name: str) -> Any:
        return np.load(self.folder / f"{name}.npy")

    def tensor(self, name: str) -> Tensor:
        x = torch.from_numpy(self.array(name))
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x

    def text(self, name: str) -> str:
        return (self.folder / f"{name}.txt").read_text()


def summed(way: Callable[[], Any]) -> Callable[[], Any]:
    """Reads a result that is an array, as the Lua side does."""
    return (lambda: way().sum()) if getattr(way(), "ndim", 0) else way


def serve_calls(twins: Mapping[str, Callable[[Inputs], Ways]], read: Callable[[str], bool] = lambda _: False) -> None:
    def start(job: Job) -> Work:
        torch.set_num_threads(job.threads)
        ways = twins[job.task](Inputs(job))
        runs = {name: summed(way) for name, way in ways.items()} if read(job.task) else ways
        label = min(runs, key=lambda name: best_time(runs[name], 0.02, 1) if len(runs) > 1 else 0)
        first, result = timed(ways[label])
        return Work(runs[label], 1, label, [] if result is None else [result], first=first)

    torch.set_grad_enabled(False)
    serve(start, "")
