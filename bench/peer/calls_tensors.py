"""Tensor arithmetic in PyTorch and NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
import torch

from calls import Inputs, Ways, serve_calls

Formula = Callable[[Any, Any], Any]
CHANNELS = [3, 5, 8, 13, 21]


def twin(in_torch: Formula, in_numpy: Formula | None = None) -> Callable[[Inputs], Ways]:
    def ways(given: Inputs) -> Ways:
        a = given.tensor("a")
        b = given.tensor("b") if a.ndim == 4 or a.shape[-1] == 768 else a
        x, y, formula = a.numpy(), b.numpy(), in_numpy or in_torch
        return {"PyTorch": lambda: in_torch(a, b), "NumPy": lambda: formula(x, y)}

    return ways


def unary(name: str, in_numpy: Callable[[Any], Any]) -> Callable[[Inputs], Ways]:
    in_torch = getattr(torch, name)
    return twin(lambda a, _: in_torch(a), lambda a, _: in_numpy(a))


def pick(given: Inputs) -> Ways:
    a, picks = given.array("a"), [i % 15 for i in range(given.n)]
    return {"NumPy": lambda: a[np.arange(len(a)), picks]}


def from_lists(given: Inputs) -> Ways:
    rows = given.array("a").tolist()
    return {"PyTorch": lambda: torch.tensor(rows), "NumPy": lambda: np.array(rows, np.float32)}


def gradient(given: Inputs) -> Ways:
    a, b = given.tensor("a").requires_grad_(), given.tensor("b")

    @torch.enable_grad()
    def way() -> Any:
        return torch.autograd.grad((a * b).relu().square().mean(), a)[0]

    return {"PyTorch": way}


def variances(a: Any, eigh: Callable[[Any], Any]) -> Any:
    centred = a - a.mean(0)
    scores = centred @ eigh(centred.T @ centred)[1][:, list(range(-1, -9, -1))]
    return (scores * scores).sum(0) / (len(a) - 1)


def cosine(a: Any, b: Any) -> Any:
    return np.einsum("bcyx,bcyx->byx", a, b) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


rng = np.random.default_rng(1)
softmax = twin(lambda a, _: a.softmax(-1), lambda a, _: scipy.special.softmax(a, -1))
TWINS = {
    "a + b": twin(lambda a, b: a + b),
    "b / a": twin(lambda a, b: b / a),
    "a * 2": twin(lambda a, _: a * 2),
    "a ^ 2": twin(lambda a, _: a**2),
    "a - a:mean(y, x)": twin(lambda a, _: a - a.mean((2, 3), keepdims=True)),
    "tensor:relu": unary("relu", lambda a: np.maximum(a, 0)),
    "tensor:sigmoid": unary("sigmoid", scipy.special.expit),
    **{f"tensor:{name}": unary(name, getattr(np, name)) for name in ("abs", "exp", "tanh", "log", "sqrt")},
    "five ops and a sum": twin(
        lambda a, b: ((a - b) * a + 1).relu().sqrt().sum(), lambda a, b: np.sqrt(np.maximum((a - b) * a + 1, 0)).sum()
    ),
    "nn.where(a:gt(b), a, 0)": twin(lambda a, b: torch.where(a > b, a, 0), lambda a, b: np.where(a > b, a, 0)),
    "tensor:std(batch, y, x)": twin(lambda a, _: a.std((0, 2, 3)), lambda a, _: a.std((0, 2, 3), ddof=1)),
    "nn.cosine(channel)": twin(torch.cosine_similarity, cosine),
    "tensor:cumsum(y)": twin(lambda a, _: a.cumsum(2)),
    "tensor:sort(x)": twin(lambda a, _: a.sort(3)[0], lambda a, _: np.take_along_axis(a, a.argsort(3), 3)),
    "tensor:topk(token)": twin(lambda a, _: a.topk(10)[0], lambda a, _: -np.sort(np.partition(-a, 10)[:, :10])),
    "nn.grad": gradient,
    **{f"nn.einsum, 768 by {width}": twin(lambda a, b: a @ b.T) for width in (64, 768)},
    "tensor:svd": twin(lambda a, _: torch.linalg.svd(a, False)[1], lambda a, _: np.linalg.svd(a, False)[1]),
    "tensor:pca": twin(lambda a, _: variances(a, torch.linalg.eigh), lambda a, _: variances(a, np.linalg.eigh)),
    "tensor:sum": twin(lambda a, _: a.sum()),
    "tensor:mean(batch)": twin(lambda a, _: a.mean(0)),
    "tensor:norm(channel)": twin(lambda a, _: a.norm(dim=1), lambda a, _: np.linalg.norm(a, axis=1)),
    "tensor:max(y, x)": twin(lambda a, _: a.amax((2, 3)), lambda a, _: a.max((2, 3))),
    "tensor:argmax(channel)": twin(lambda a, _: a.argmax(1)),
    "tensor:at(channels)": twin(lambda a, _: a[:, CHANNELS]),
    "nn.stack": twin(lambda a, b: torch.stack([a, b]), lambda a, b: np.stack([a, b])),
    "tensor:softmax(token)": softmax,
    "tensor:softmax(action)": softmax,
    "tensor:log_softmax(token)": twin(lambda a, _: a.log_softmax(-1), lambda a, _: scipy.special.log_softmax(a, -1)),
    "tensor:argmax(token)": twin(lambda a, _: a.argmax(-1)),
    "tensor:min(channel)": twin(lambda a, _: a.amin(1), lambda a, _: a.min(1)),
    "nn.concat": twin(lambda a, b: torch.cat([a, b]), lambda a, b: np.concatenate([a, b])),
    "nn.zeros": lambda given: {"PyTorch": lambda: torch.zeros(given.n, 16, 16, 32)},
    "tensor:pick": pick,
    "tensor:totable": twin(lambda a, _: a.tolist()),
    "nn.tensor": from_lists,
    "nn.noise": twin(lambda a, _: torch.randn(a.shape), lambda a, _: rng.standard_normal(a.shape, np.float32)),
}

if __name__ == "__main__":
    serve_calls(TWINS, read=lambda _: True)
