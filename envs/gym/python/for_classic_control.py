"""Edits and traits for Gymnasium's classic control. Each edit shifts one variable of the first state by a small step."""

from collections.abc import Callable
from typing import Any

import numpy as np

# By class: the name of each variable, its step, and how far edits may take it.
VARIABLES: dict[str, list[tuple[str, float, float, float]]] = {
    "CartPoleEnv": [
        ("position", 0.2, -2, 2),
        ("velocity", 0.2, -2, 2),
        ("angle", 0.02, -0.18, 0.18),
        ("spin", 0.2, -2, 2),
    ],
    "MountainCarEnv": [("position", 0.1, -1.2, 0.4), ("velocity", 0.01, -0.07, 0.07)],
    "Continuous_MountainCarEnv": [
        ("position", 0.1, -1.2, 0.4),
        ("velocity", 0.01, -0.07, 0.07),
    ],
    "PendulumEnv": [("angle", 0.3, -7, 7), ("spin", 1, -8, 8)],
    "AcrobotEnv": [
        ("upper angle", 0.3, -3, 3),
        ("lower angle", 0.3, -3, 3),
        ("upper spin", 0.5, -12, 12),
        ("lower spin", 0.5, -28, 28),
    ],
}


def variables(env: Any) -> list:
    return next(
        (
            VARIABLES[kind.__name__]
            for kind in type(env.unwrapped).__mro__
            if kind.__name__ in VARIABLES
        ),
        [],
    )


def shift(
    index: int, step: float, low: float, high: float
) -> Callable[[Any, Any], bool]:
    def edit(env: Any, _: Any) -> bool:
        state = np.array(env.unwrapped.state)
        state[index] += step
        if not low <= state[index] <= high:
            return False
        env.unwrapped.state = state
        return True

    return edit


def edits(env: Any) -> dict:
    return {
        f"{verb} the {name}": shift(index, sign * step, low, high)
        for index, (name, step, low, high) in enumerate(variables(env))
        for verb, sign in (("raise", 1), ("lower", -1))
    }


def traits(env: Any) -> dict:
    return {
        name: lambda env, index=index: env.unwrapped.state[index]
        for index, (name, *_) in enumerate(variables(env))
    }
