"""What the workers on a GPU share: the ways that PyTorch has to do a job, and the choice of the fastest.

A worker gets its job twice. The first time it builds and compiles every way, while
other workers do so too. The second time the GPU is quiet, and it times them.
Inputs wait on the GPU, and results are left there. Without a GPU the ways run on the
processor, which only a quick run accepts.
"""

import gc
import signal
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from protocol import Job, Work, serve, timed

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
GRAPH = ", graph"
Step = Callable[[], Any]


@dataclass
class Contest:
    """The ways to do one job, of which the first is plain eager code. Each builds a step that does `items`."""

    items: int
    ways: dict[str, Callable[[], Step]] = field(default_factory=dict)
    # What is compared with loupe's outputs. By default it is what the fastest step gives.
    outputs: list[Any] | None = None
    # A step may return while it still runs, as in a training loop.
    overlap: bool = False
    # The steps are only compiled at first, and built on the quiet GPU: cuDNN times its algorithms as
    # a step first runs, and large steps of all the workers would not fit in memory together.
    late: bool = False

    def add(self, name: str, build: Callable[[], Step]) -> None:
        """Adds a way, and the same in a CUDA graph."""
        self.ways[name] = build
        self.ways[name + GRAPH] = lambda: graphed(build())


def finish() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def graphed(step: Step) -> Step:
    if DEVICE != "cuda":
        return step
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(2):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        result = step()

    def replay(owner: Step = step) -> Any:  # which keeps alive the tensors that the graph reads
        graph.replay()
        return result

    return replay


def paced(step: Step, overlap: bool) -> Step:
    """Waits for each call, or with overlap only for the one before."""
    if DEVICE != "cuda":
        return step
    running: list[torch.cuda.Event] = []

    def run() -> None:
        step()
        running.append(torch.cuda.current_stream().record_event())
        if len(running) > overlap:
            running.pop(0).synchronize()

    return run


def seconds(step: Step, overlap: bool) -> float:
    """The least time of a call, in as many as five tries."""
    calls = 4 if overlap else 1

    def run() -> None:
        for _ in range(calls):
            step()
        finish()

    times: list[float] = []
    finish()
    while len(times) < 5 and sum(times) < 0.12:
        times.append(timed(run)[0])
    return min(times) / calls


class OutOfTime(BaseException):
    """Not an Exception, which the compiler would catch."""


class Worker:
    """A way that fails, or is not ready by the job's deadline, is left out and reported."""

    def __init__(self, enter: Callable[[Job], Contest]) -> None:
        self.enter = enter
        self.steps: dict[str, Step | None] = {}
        self.failures: list[str] = []

    def build(self, name: str, tries: int = 4) -> Step | None:
        try:
            step = self.contest.ways[name]()
            step()
            finish()
            return step
        except Exception as failure:
            if tries == 1 or "out of memory" not in str(failure):
                traceback.print_exc(-6)
                self.failures.append(f"{name} failed with {type(failure).__name__}")
                return None
        torch.cuda.empty_cache()
        time.sleep(5)  # for other workers to free theirs
        return self.build(name, tries - 1)

    def prepare(self, job: Job) -> None:
        def give_up(*_: Any) -> None:
            raise OutOfTime

        lower = job.options["precision"] != "float32"
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = lower
        torch.backends.cudnn.deterministic = True  # cuDNN keeps these choices of algorithm apart from later ones
        contest = self.contest = self.enter(job)
        signal.signal(signal.SIGALRM, give_up)
        for name in contest.ways:
            if job.quick and "compiled" in name and job.engine != "torch.compile":
                continue
            if contest.late and name.endswith(GRAPH):
                if name.removesuffix(GRAPH) in self.steps:
                    self.steps[name] = None
                continue
            try:
                if "compiled" in name:
                    signal.setitimer(signal.ITIMER_REAL, max(job.options["deadline"] - time.time(), 1e-6))
                step = self.build(name)
                signal.setitimer(signal.ITIMER_REAL, 0)
                if step:
                    self.steps[name] = None if contest.late else step
                del step
            except OutOfTime:
                self.failures.append(f"{name} was not ready in time")
            gc.collect()
            torch.cuda.empty_cache()

    def choose(self) -> Work:
        torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = False, True
        contest, rates, fastest = self.contest, {}, {}
        for name in list(self.steps):
            if step := self.steps.pop(name) or self.build(name):
                rates[name] = contest.items / seconds(step, contest.overlap)
                if rates[name] == max(rates.values()):
                    fastest = {name: step}
        label, step = fastest.popitem()
        outputs = [x.float().cpu() for x in contest.outputs or step()]
        return Work(paced(step, contest.overlap), contest.items, label, outputs, ways=rates, failures=self.failures)

    def start(self, job: Job) -> Work:
        if DEVICE != "cuda" and not job.quick:
            sys.exit("PyTorch finds no GPU")
        if job.prepare:
            self.prepare(job)
            return Work(list, 0, "")
        return self.choose()


def compete(enter: Callable[[Job], Contest], libraries: str = "") -> None:
    torch.set_grad_enabled(False)
    serve(Worker(enter).start, f"PyTorch {torch.__version__}{libraries}")
