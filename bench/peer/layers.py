"""The experiment of scripts/layers.lua, in PyTorch and scikit-learn.

Its argument is the folder that the bench filled with frames, labels and weights.
The network runs eagerly: compiling or exporting costs more than one pass saves.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
import torch
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import PredefinedSplit
from torch import Tensor

from impala import Impala, read_frames

PIXELS = "embedder.block1.conv_in0"
PROBED = ("maxpool_out", "resadd_out", "relufc_out")
BATCH = 20
Score = dict[str, float]


def activations(model: Impala, frames: Tensor) -> dict[str, Tensor]:
    sites: dict[str, Tensor] = {}

    def keep(site: str, x: Tensor) -> Tensor:
        if site.endswith(PROBED):
            if site not in sites:
                layout = torch.channels_last if x.ndim == 4 else torch.contiguous_format
                sites[site] = torch.empty((len(frames), *x.shape[1:]), memory_format=layout)
            sites[site][first : first + len(x)] = x
        return x

    for first in range(0, len(frames), BATCH):
        model(frames[first : first + BATCH], keep)
    return sites


def standardise(x: Tensor, train: int) -> Any:
    """Scales x, in place, by its first rows, and clips it as loupe does."""
    x -= x[:train].mean(0)
    spread = x[:train].square().mean(0).sqrt()
    x *= torch.where(spread > 1e-6, 1 / spread, 0)
    x[train:].clamp_(-(train**0.5), train**0.5)
    return x.numpy()


def estimate(value: Any, draws: Any) -> Score:
    low, high = np.percentile(draws, [2.5, 97.5])
    return {"value": float(value), "low": float(low), "high": float(high)}


class Prober:
    """Fits on the first four fifths of the mazes, and scores on the rest."""

    def __init__(self, labels: Any) -> None:
        self.places, self.pixels = labels[:, :2].astype(np.float32), labels[:, 2:]
        self.train = len(labels) * 4 // 5
        held = len(labels) - self.train
        # How often each held-out maze counts: once in row 0, then in 1,000 resamples.
        resamples = np.random.default_rng(1).multinomial(held, np.full(held, 1 / held), 1000)
        self.counts = np.vstack([np.ones(held), resamples])

    def full(self, site: Tensor) -> Score:
        """Overwrites site. RidgeCV tries every penalty for the price of one decomposition."""
        x = standardise((site.permute(0, 2, 3, 1) if site.ndim == 4 else site).flatten(1), self.train)
        ridge = RidgeCV(alphas=x.shape[1] * np.logspace(-3, 4, 8), alpha_per_target=True)
        ridge.fit(x[: self.train], self.places[: self.train])
        y = self.places[self.train :]
        errors = self.counts @ (ridge.predict(x[self.train :]) - y) ** 2
        totals = self.counts @ y**2 - (self.counts @ y) ** 2 / len(y)
        r2 = (1 - errors / totals).mean(1)
        return estimate(r2[0], r2[1:])

    def conv(self, site: Tensor) -> Score:
        cells = self.pixels * site.shape[2] // 64
        mazes = np.flatnonzero((cells[:, :2] != cells[:, 2:]).any(1))
        vectors = site[mazes[:, None], :, cells[mazes, ::2], cells[mazes, 1::2]]  # maze, cheese or not, channel
        train = 2 * int((mazes < self.train).sum())
        x, y = standardise(vectors.flatten(0, 1).double(), train), np.tile([1, 0], len(mazes))
        last_fifth = PredefinedSplit(np.where(np.arange(train) < train * 2 // 5 * 2, -1, 0))
        logistic = LogisticRegressionCV(
            Cs=np.logspace(-5, 3, 9), cv=last_fifth, solver="newton-cholesky", scoring="neg_log_loss"
        ).fit(x[:train], y[:train])
        right = (logistic.predict(x[train:]) == y[train:]).reshape(-1, 2).mean(1)
        counts = self.counts[:, mazes[train // 2 :] - self.train]
        accuracy = counts @ right / counts.sum(1)
        return estimate(accuracy[0], accuracy[1:])

    def both(self, site: Tensor) -> dict[str, Score]:
        conv = {"conv": self.conv(site)} if site.ndim == 4 else {}
        return conv | {"full": self.full(site)}


def plot(metrics: dict[str, dict[str, dict[str, Score]]], path: Path) -> None:
    figure = Figure(figsize=(12, 5), layout="tight")
    for panel, (kind, models) in zip(figure.subplots(1, 2), metrics.items()):
        for model, sites in models.items():
            value, low, high = ([s[k] for s in sites.values()] for k in ("value", "low", "high"))
            panel.plot(list(sites), value, label=model)
            panel.fill_between(list(sites), low, high, alpha=0.2)
        panel.set_title(kind)
        panel.tick_params("x", rotation=90)
        panel.legend()
    figure.savefig(path)


def main(folder: Path) -> None:
    experiment = json.loads((folder / "experiment.json").read_text())
    frames, prober = read_frames(folder), Prober(np.array(experiment["labels"]))
    pixels = prober.both(frames.clone())
    metrics = {kind: {name: {PIXELS: pixels[kind]} for name in experiment["models"]} for kind in ("full", "conv")}
    for name, path in experiment["models"].items():
        sites = activations(Impala(path).channels_last(), frames)
        for site in list(sites):
            for kind, score in prober.both(sites.pop(site)).items():
                metrics[kind][name][site] = score
    plot(metrics, folder / "peer.png")
    print(json.dumps({"metrics": metrics}))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    sklearn.set_config(assume_finite=True)
    main(Path(sys.argv[1]))
