"""Gives Stable-Baselines3's own greedy returns. It reads a JSON list of jobs, and writes a list of returns for each."""

import json
import runpy
import sys
import warnings
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

HERE = Path(__file__).parent
# What the RL Zoo's old files hold, and today's library cannot read.
STALE = {
    "learning_rate": 0.0,
    "lr_schedule": lambda _: 0.0,
    "clip_range": 0.0,
    "exploration_schedule": None,
    "train_freq": 1,
    "buffer_size": 1,
}


def make(job: dict) -> gym.Env:
    if job["world"].endswith(".py"):
        return runpy.run_path(job["world"])["make"]()
    if job["world"].startswith("MiniGrid"):
        return ImgObsWrapper(
            RGBImgPartialObsWrapper(gym.make(job["world"], max_steps=12))
        )
    return gym.make(job["world"])


def statistics(path: str) -> Any:
    for name in ("", ".spaces", ".spaces.box", ".spaces.discrete"):
        sys.modules["gym" + name] = sys.modules["gymnasium" + name]
    with open(path, "rb") as file:
        return runpy.run_path(str(HERE / "../../../nn/sb3/testdata/agents.py"))[
            "Lenient"
        ](file).load()


def load(job: dict, world: Any) -> Any:
    """A job with a stack gets a new agent, with large and centred logits so that its actions vary."""
    if "stack" not in job:
        algorithm = {"ppo": PPO, "dqn": DQN, "sac": SAC, "recurrent": RecurrentPPO}[
            job["algorithm"]
        ]
        spaces = {
            "observation_space": world.observation_space,
            "action_space": world.action_space,
        }
        return algorithm.load(job["file"], custom_objects=STALE | spaces)
    pictures = len(world.observation_space.shape) == 3
    agent = PPO("CnnPolicy" if pictures else "MlpPolicy", world, n_steps=64, seed=3)
    world.seed(0)
    world.reset()
    seen = np.concatenate(
        [world.step(np.full(world.num_envs, tick % 2))[0] for tick in range(8)]
    )
    agent.policy.action_net.weight.data *= 100
    agent.policy.action_net.bias.data -= agent.policy.get_distribution(
        agent.policy.obs_to_tensor(seen)[0]
    ).distribution.logits.mean(0)
    agent.save(job["file"])
    return agent


def returns(job: dict) -> list[float]:
    """Plays an episode from each seed, or from each state in starts. With actions, it sums those times the tick, in place of the rewards."""
    envs = DummyVecEnv([lambda: make(job)] * len(job["seeds"]))
    world = VecFrameStack(envs, job["stack"]) if "stack" in job else envs
    agent = load(job, world)
    normalise = (
        statistics(job["statistics"]).normalize_obs
        if "statistics" in job
        else np.asarray
    )
    envs._seeds = list(job["seeds"])
    observations, memory = world.reset(), None
    for i, start in enumerate(job.get("starts", [])):
        envs.envs[i].unwrapped.state = observations[i] = np.array(start)
    totals, playing, tick = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool), 0
    while playing.any():
        actions, memory = agent.predict(
            normalise(observations), memory, deterministic=True
        )
        observations, rewards, over, _ = world.step(actions)
        totals += playing * (tick * actions if job.get("actions") else rewards)
        playing &= ~over
        tick += 1
    return totals.tolist()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print(json.dumps([returns(job) for job in json.load(sys.stdin)]))
