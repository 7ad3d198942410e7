"""An empty MiniGrid room, seen from above. Its goal is always in the bottom-right corner."""

from typing import Any

import gymnasium as gym
import minigrid  # noqa: F401  registers its environments
import numpy as np


class Places(gym.ObservationWrapper):
    """One-hot codes for the agent's square, the goal's square and the agent's direction."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.side = env.unwrapped.width - 2
        self.observation_space = gym.spaces.Box(
            0, 1, (2 * self.side**2 + 4,), np.float32
        )

    def observation(self, _: Any) -> np.ndarray:
        room, side = self.unwrapped, self.side
        code = np.zeros(self.observation_space.shape, np.float32)
        x, y = room.agent_pos
        code[(y - 1) * side + x - 1] = 1
        for i, thing in enumerate(room.grid.grid):
            if thing is not None and thing.type == "goal":
                y, x = divmod(i, room.width)
                code[side**2 + (y - 1) * side + x - 1] = 1
        code[2 * side**2 + room.agent_dir] = 1
        return code


def make() -> gym.Env:
    return Places(gym.make("MiniGrid-Empty-Random-6x6-v0", max_steps=48))
