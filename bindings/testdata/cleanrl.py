"""Exports agents of CleanRL's shapes to a folder, and prints each one's greedy returns from the seeds 1 to 6."""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn


def tower(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, outputs))


class Discrete(nn.Module):
    world, outputs = "CartPole-v1", ["logits", "value"]

    def __init__(self) -> None:
        super().__init__()
        self.actor, self.critic = tower(4, 2), tower(4, 1)

    def forward(self, x: Tensor) -> Any:
        return self.actor(x), self.critic(x)


class QNetwork(nn.Module):
    world, outputs = "CartPole-v1", ["q"]

    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(4, 84), nn.ReLU(), nn.Linear(84, 2))

    def forward(self, x: Tensor) -> Any:
        return (self.network(x),)


class Continuous(nn.Module):
    world, outputs = "Pendulum-v1", ["mean", "log_std"]

    def __init__(self) -> None:
        super().__init__()
        self.actor_mean, self.actor_logstd = (
            tower(3, 1),
            nn.Parameter(torch.zeros(1, 1)),
        )

    def forward(self, x: Tensor) -> Any:
        mean = self.actor_mean(x)
        return mean, self.actor_logstd.expand_as(mean)


class Recurrent(nn.Module):
    world, outputs = "CartPole-v1", ["logits", "next_h", "next_c"]

    def __init__(self) -> None:
        super().__init__()
        self.network, self.lstm, self.actor = (
            tower(4, 16),
            nn.LSTM(16, 8),
            nn.Linear(8, 2),
        )

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> Any:
        hidden, (h, c) = self.lstm(self.network(x)[None], (h, c))
        return self.actor(hidden[0]), h, c


def play(agent: Any, world: gym.Env, state: list[Tensor], seed: int) -> float:
    observation, total, over = world.reset(seed=seed)[0], 0.0, False
    while not over:
        head, *rest = agent(torch.tensor(observation)[None], *state)
        state = rest if state else state
        action = (
            np.clip(head[0].numpy(), -2, 2)
            if "mean" in agent.outputs
            else int(head.argmax())
        )
        observation, reward, ended, cut, _ = world.step(action)
        total, over = total + float(reward), ended or cut
    return total


warnings.simplefilter("ignore")
torch.set_grad_enabled(False)
returns = {}
for kind in (Discrete, QNetwork, Continuous, Recurrent):
    torch.manual_seed(1)
    agent, world = kind(), gym.make(kind.world)
    for weight in agent.parameters():  # so that its actions depend on what it sees
        weight.mul_(0 if weight.ndim == 1 else 1 if kind is Continuous else 4)
    state = [torch.zeros(1, 1, 8)] * 2 if kind is Recurrent else []
    inputs = (torch.tensor(world.reset(seed=0)[0])[None], *state)
    path, names = (
        Path(sys.argv[1], f"{kind.__name__}.onnx"),
        ["observation", "h", "c"][: len(inputs)],
    )
    torch.onnx.export(
        agent, inputs, path, input_names=names, output_names=kind.outputs, dynamo=False
    )
    returns[kind.__name__] = [play(agent, world, state, seed) for seed in range(1, 7)]
print(json.dumps(returns))
