"""The peer's end of the worker protocol, which ../side.go describes."""

import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

MAX_VALUES = 20_000
# Libraries print, some as they are imported, and only replies may reach the bench.
REPLIES, sys.stdout = sys.stdout, sys.stderr


@dataclass
class Job:
    """The fields of job in ../job.go."""

    task: str
    n: int
    batch: int
    width: int
    threads: int
    dir: str
    cache: str
    assets: str
    engine: str
    quick: bool
    prepare: bool
    options: Any


@dataclass
class Work:
    """A job made ready. Each call of run does `items` frames, steps or tokens."""

    run: Callable[[], object]
    items: int
    label: str
    outputs: Sequence[Any] = field(default_factory=list)
    batch: int = 0
    assets: str = ""
    first: float = 0
    ways: dict[str, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)


def timed(step: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = step()
    return time.perf_counter() - start, result


def best_time(step: Callable[[], object], seconds: float = 0.12, runs: int = 2) -> float:
    """Warms step, and gives its least time over that many seconds and runs at least."""
    if timed(step)[0] > 1:  # one long run is steady enough
        runs = 1
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < runs or time.perf_counter() < end:
        times.append(timed(step)[0])
    return min(times)


def thin(array: Any) -> list[float]:
    flat = np.asarray(array, dtype=np.float64).ravel()
    return [float(v) for v in flat[:: len(flat) // MAX_VALUES + 1]]


def serve(start: Callable[[Job], Work], about: str) -> None:
    work = None
    for line in sys.stdin:
        reply = {}
        if line.startswith("{"):
            work = None  # frees the last job's memory first
            work = start(Job(**json.loads(line)))
            reply = {k: getattr(work, k) for k in ("items", "label", "batch", "assets", "first", "ways", "failures")}
            reply.update(about=about, outputs=[thin(a) for a in work.outputs])
        elif work is not None:
            for _ in range(int(line)):
                work.run()
        print(json.dumps(reply), file=REPLIES, flush=True)
