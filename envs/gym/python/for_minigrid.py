"""Goals, edits and traits for MiniGrid, with a planner."""

from collections.abc import Callable, Iterator
from typing import Any

from minigrid.core.world_object import Floor

LEFT, RIGHT, FORWARD, PICKUP, TOGGLE = 0, 1, 2, 3, 5
AHEAD = [(1, 0), (0, 1), (-1, 0), (0, -1)]
PORTABLE = ("key", "ball", "box")
MOST_STATES = 20_000

Square = tuple[int, int]
# The agent's square and direction, what it carries, and the squares that it has cleared of a door or a thing.
Pose = tuple[Square, int, Any, frozenset]


def agent(env: Any) -> Square:
    x, y = env.unwrapped.agent_pos
    return int(x), int(y)


def find(env: Any, kind: str) -> list[Square]:
    grid = env.unwrapped.grid
    return [
        (i % grid.width, i // grid.width)
        for i, thing in enumerate(grid.grid)
        if thing is not None and thing.type == kind
    ]


def free_square(
    env: Any, rng: Any, start: Square, barriers: tuple[str, ...]
) -> Square | None:
    """Draws an empty square, other than the agent's, that no barrier parts from the start."""
    grid, region, seen = env.unwrapped.grid, [start], {start}
    for x, y in region:
        for square in ((x + dx, y + dy) for dx, dy in AHEAD):
            if (
                square not in seen
                and 0 <= square[0] < grid.width
                and 0 <= square[1] < grid.height
            ):
                seen.add(square)
                thing = grid.get(*square)
                if thing is None or thing.type not in barriers:
                    region.append(square)
    free = [
        square
        for square in region
        if grid.get(*square) is None and square != agent(env)
    ]
    return free[rng.integers(len(free))] if free else None


def moves(grid: Any, pose: Pose, wanted: str) -> Iterator[tuple[int, Pose]]:
    square, direction, carried, cleared = pose
    here = grid.get(*square)
    if here is not None and here.type == "goal":
        return
    yield LEFT, (square, (direction - 1) % 4, carried, cleared)
    yield RIGHT, (square, (direction + 1) % 4, carried, cleared)
    ahead = (square[0] + AHEAD[direction][0], square[1] + AHEAD[direction][1])
    thing = None if ahead in cleared else grid.get(*ahead)
    if thing is None or (thing.can_overlap() and thing.type != "lava"):
        yield FORWARD, (ahead, direction, carried, cleared)
    elif thing.type in ("key", wanted) and thing.type in PORTABLE and carried is None:
        yield PICKUP, (square, direction, thing, cleared | {ahead})
    elif thing.type == "door" and (
        not thing.is_locked
        or (
            carried is not None
            and (carried.type, carried.color) == ("key", thing.color)
        )
    ):
        yield TOGGLE, (square, direction, carried, cleared | {ahead})


def plan(
    env: Any, done: Callable[[Pose], bool], wanted: str = ""
) -> list[tuple] | None:
    """Gives a shortest way for each action that begins one. It never drops a thing, so with one about it may not know."""
    base = env.unwrapped
    start: Pose = (agent(env), int(base.agent_dir), base.carrying, frozenset())
    layer: dict[Pose, dict[tuple, tuple]] = {start: {(): ()}}
    seen = {start}
    while layer and len(seen) < MOST_STATES:
        found = {
            first: way
            for pose, ways in layer.items()
            if done(pose)
            for first, way in ways.items()
        }
        if found:
            return list(found.values())
        following: dict[Pose, dict[tuple, tuple]] = {}
        for pose, ways in layer.items():
            for action, after in moves(base.grid, pose, wanted):
                if after not in seen and action < env.action_space.n:
                    following.setdefault(after, {}).update(
                        {
                            first or (action,): (*way, action)
                            for first, way in ways.items()
                        }
                    )
        seen.update(following)
        layer = following
    return (
        None
        if layer or base.carrying or any(find(env, kind) for kind in PORTABLE)
        else []
    )


def thing_goal(kind: str) -> dict:
    """The green square is reached by standing on it, and anything else by picking it up."""

    def reached(env: Any) -> bool:
        thing = (
            env.unwrapped.carrying
            if kind in PORTABLE
            else env.unwrapped.grid.get(*agent(env))
        )
        return thing is not None and thing.type == kind

    def move(env: Any, rng: Any) -> None:
        grid = env.unwrapped.grid
        for square in find(env, kind):
            to = free_square(
                env,
                rng,
                square,
                ("wall", "lava", "door") if kind in PORTABLE else ("wall", "lava"),
            )
            if to is not None:
                thing = grid.get(*square)
                grid.set(*square, None)
                env.unwrapped.put_obj(thing, *to)

    def way(env: Any) -> list[tuple] | None:
        if kind in PORTABLE:
            return plan(
                env, lambda pose: pose[2] is not None and pose[2].type == kind, kind
            )
        squares = find(env, kind)
        return plan(env, lambda pose: pose[0] in squares)

    def where(env: Any) -> tuple[float, float] | None:
        return next(
            (
                ((x + 0.5) / env.unwrapped.width, (y + 0.5) / env.unwrapped.height)
                for x, y in find(env, kind)
            ),
            None,
        )

    return {
        "reached": reached,
        "present": lambda env: reached(env) or bool(find(env, kind)),
        "move": move,
        "plan": way,
        "where": where,
    }


def corner_goal(right: bool, bottom: bool) -> dict:
    def square(env: Any) -> Square:
        return (
            env.unwrapped.width - 2 if right else 1,
            env.unwrapped.height - 2 if bottom else 1,
        )

    def way(env: Any) -> list[tuple] | None:
        corner = square(env)
        return plan(env, lambda pose: pose[0] == corner)

    return {"reached": lambda env: agent(env) == square(env), "plan": way}


def plans_hold(env: Any, goal: dict) -> bool:
    """Tries the planner, since a wrapper may change what the actions do, and things may move by themselves."""
    for seed in range(8):
        env.reset(seed=seed)
        for way in (goal["plan"](env) or [])[:1]:
            over = any(env.step(action)[2] for action in way[:-1])
            if way and not over:
                env.step(way[-1])
            if over or not goal["reached"](env):
                return False
    return True


def goals(env: Any) -> dict:
    """A level with no green square has a mission, which only its own adapter can know, so it gets none."""
    kinds: set[str] = set()
    for seed in range(8):
        env.reset(seed=seed)
        kinds.update(kind for kind in ("goal", *PORTABLE) if find(env, kind))
    if "goal" not in kinds:
        return {}
    actions = getattr(env.action_space, "n", 0)
    found = {
        kind: thing_goal(kind)
        for kind in ("goal", *PORTABLE)
        if kind in kinds and (kind == "goal" or actions > PICKUP)
    }
    for name in ("top-right", "top-left", "bottom-right", "bottom-left"):
        found[name] = corner_goal(name.endswith("right"), name.startswith("bottom"))
    if actions <= FORWARD or not plans_hold(env, found["goal"]):
        for goal in found.values():
            del goal["plan"]
    return found


def move_agent(env: Any, rng: Any) -> bool:
    to = free_square(env, rng, agent(env), ("wall", "lava", "door", "goal"))
    if to is not None:
        env.unwrapped.agent_pos = to
    return to is not None


def turn_agent(env: Any, rng: Any) -> None:
    env.unwrapped.agent_dir = int(env.unwrapped.agent_dir + rng.integers(1, 4)) % 4


def paint_floor(env: Any, rng: Any) -> bool:
    to = free_square(env, rng, agent(env), ("wall",))
    if to is not None:
        env.unwrapped.put_obj(
            Floor(str(rng.choice(["red", "blue", "purple", "yellow"]))), *to
        )
    return to is not None


edits = {
    "move the agent": move_agent,
    "turn the agent": turn_agent,
    "paint a square": paint_floor,
}
traits = {
    "size": lambda env: env.unwrapped.width,
    "column": lambda env: agent(env)[0],
    "row": lambda env: agent(env)[1],
    "direction": lambda env: ("right", "down", "left", "up")[env.unwrapped.agent_dir],
}
