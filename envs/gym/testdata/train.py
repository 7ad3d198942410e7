"""Trains the agents in this folder with Stable-Baselines3: python train.py anywhere|corner|memory"""

import sys
import zipfile
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import gymnasium as gym
import room
import tmaze
import torch
from minigrid.core.world_object import Goal
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


class GoalAnywhere(gym.Wrapper):
    def reset(self, **options: Any) -> tuple[Any, dict]:
        _, info = self.env.reset(**options)
        level = self.unwrapped
        level.grid.set(level.width - 2, level.height - 2, None)
        level.place_obj(Goal())
        return self.env.observation(None), info


def in_room(make: Callable[[], gym.Env], steps: int) -> PPO:
    agent = PPO(
        "MlpPolicy",
        make_vec_env(make, 32, seed=1),
        n_steps=64,
        batch_size=256,
        n_epochs=6,
        learning_rate=lambda left: 2e-3 * left,
        gamma=0.9,
        gae_lambda=0.8,
        ent_coef=0.01,
        seed=1,
    )
    return agent.learn(steps)


def remembering() -> RecurrentPPO:
    agent = RecurrentPPO(
        "MlpLstmPolicy",
        make_vec_env(tmaze.make, 32, seed=1),
        n_steps=32,
        batch_size=256,
        n_epochs=4,
        learning_rate=5e-3,
        gamma=0.95,
        ent_coef=0.01,
        policy_kwargs={"lstm_hidden_size": 16, "net_arch": [16]},
        seed=1,
    )
    return agent.learn(80_000)


def main(name: str) -> None:
    torch.set_num_threads(1)
    agent = {
        "anywhere": lambda: in_room(lambda: GoalAnywhere(room.make()), 600_000),
        "corner": lambda: in_room(room.make, 150_000),
        "memory": remembering,
    }[name]()
    mean, deviation = evaluate_policy(agent, agent.env, 320, deterministic=False)
    print(f"{name} earns {mean:.3f}, with a deviation of {deviation:.3f}")
    agent.policy.optimizer.state.clear()  # two thirds of the file
    agent.learning_rate = agent.lr_schedule = (
        0.0  # a function is saved with the path of its file
    )
    saved = BytesIO()
    agent.save(
        saved,
        exclude=[
            "ep_info_buffer",
            "_last_obs",
            "_last_lstm_states",
            "lr_schedule",
            "clip_range",
        ],
    )
    with (
        zipfile.ZipFile(saved) as whole,
        zipfile.ZipFile(
            Path(__file__).with_name(name + ".zip"), "w", zipfile.ZIP_DEFLATED
        ) as small,
    ):
        for member in whole.namelist():
            if member != "system_info.txt":
                small.writestr(member, whole.read(member))


if __name__ == "__main__":
    main(sys.argv[1])
