"""The twins of ../calls/gym.lua: Stable-Baselines3's policy in its DummyVecEnv, with forward hooks."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecTransposeImage

from calls import Inputs, Ways, serve_calls

COPIES = 64


def rollouts(make: Callable[[], Any], steps: int) -> Callable[[Inputs], Ways]:
    def twin(inputs: Inputs) -> Ways:
        world: VecEnv = DummyVecEnv([make] * min(inputs.n, COPIES))
        pictures = len(world.observation_space.shape or ()) == 3
        if pictures:
            world = VecTransposeImage(world)
        options: dict[str, Any] = {"features_extractor_class": NatureCNN, "net_arch": [64, 64]} if pictures else {}
        policy: Any = ActorCriticPolicy(world.observation_space, world.action_space, lambda _: 0.0, **options)
        if pictures:  # loupe's has no dense layer between the convolutions and the two towers
            policy.features_extractor.linear = torch.nn.Identity()
            for tower in (policy.mlp_extractor.policy_net, policy.mlp_extractor.value_net):
                tower[0] = torch.nn.Linear(64 * 3 * 3, 64)
        tower = policy.mlp_extractor.policy_net
        cache: dict[Any, list[torch.Tensor]] = {
            site: [] for site in ([policy.features_extractor.cnn[5]] if pictures else [tower[1], tower[3]])
        }
        for site in cache:
            site.register_forward_hook(lambda module, _, out: cache[module].append(out))

        def play() -> None:
            observations, kept = world.reset(), []
            for _ in range(steps * inputs.n // world.num_envs):
                actions, _ = policy.predict(observations)
                observations, rewards, _, _ = world.step(actions)
                kept.append((actions, rewards))
            np.array(kept)
            for outputs in cache.values():
                torch.cat(outputs)
                outputs.clear()

        return {"Stable-Baselines3": play}

    return twin


def pixels() -> Any:
    return ImgObsWrapper(RGBImgPartialObsWrapper(gym.make("MiniGrid-Empty-16x16-v0", max_steps=20)))


serve_calls(
    {
        "agents.record, MountainCar": rollouts(lambda: gym.make("MountainCar-v0"), 200),
        "agents.record, MiniGrid's pixels": rollouts(pixels, 20),
    }
)
