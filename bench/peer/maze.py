"""The worker that steps and renders Procgen's hard mazes on one thread."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import procgen

from protocol import Job, Work, serve


def start(job: Job) -> Work:
    env = procgen.ProcgenGym3Env(num=job.batch, env_name="maze", distribution_mode="hard", num_threads=0, rand_seed=1)
    actions = np.fromfile(Path(job.dir, "actions"), np.uint8).astype(np.int32).reshape(job.n, job.batch)

    def run() -> list[Any]:
        rewards = np.zeros(job.batch)
        for step in actions:
            env.act(step)
            reward, observation, _ = env.observe()
            rewards += reward
        return [rewards, observation["rgb"]]

    assets = Path(procgen.__file__).parent / "data" / "assets"
    return Work(run, actions.size, "procgen", run(), job.batch, str(assets))


if __name__ == "__main__":
    serve(start, f"procgen {version('procgen')}")
