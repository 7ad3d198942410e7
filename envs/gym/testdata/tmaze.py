"""A corridor that forks. A cue at its start, and only there, says which arm pays."""

from typing import Any

import gymnasium as gym
import numpy as np

FORWARD, UP, DOWN = range(3)


class TMaze(gym.Env):
    """An observation is the cue for up, the cue for down, the corridor, the fork, and two values of noise."""

    observation_space = gym.spaces.Box(-1, 1, (6,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        self.length = int(self.np_random.integers(4, 8))
        self.x, self.steps = 0, 0
        self.arm: int | None = None
        return self.observe(), {}

    def observe(self) -> np.ndarray:
        seen = np.zeros(6, np.float32)
        seen[self.cue] = self.steps == 0
        seen[3 if self.x == self.length else 2] = 1
        seen[4:] = self.np_random.uniform(-1, 1, 2)
        return seen

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.steps += 1
        if self.x == self.length and action != FORWARD:
            self.arm = int(action) - UP
            return self.observe(), float(self.arm == self.cue), True, False, {}
        if self.x < self.length and action == FORWARD:
            self.x += 1
        return self.observe(), 0.0, False, False, {}


def make() -> gym.Env:
    return gym.wrappers.TimeLimit(TMaze(), 24)


traits = {
    "cue": lambda env: env.unwrapped.cue,
    "to go": lambda env: env.unwrapped.length - env.unwrapped.x,
    "arm": lambda env: -1 if env.unwrapped.arm is None else env.unwrapped.arm,
}
