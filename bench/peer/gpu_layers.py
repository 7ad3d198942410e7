"""layers.py with the network and the ridge probes on a GPU."""

import json
import sys
from pathlib import Path

import numpy as np
import sklearn
import torch
from torch import Tensor

from gpu import DEVICE
from impala import Impala, read_frames
from layers import PIXELS, PROBED, Prober, Score, estimate, plot
from protocol import REPLIES


def activations(model: Impala, frames: Tensor) -> dict[str, Tensor]:
    sites: dict[str, Tensor] = {}

    def keep(site: str, x: Tensor) -> Tensor:
        if site.endswith(PROBED):
            sites[site] = x.clone()
        return x

    model(frames, keep)
    return sites


class DeviceProber(Prober):
    def full(self, site: Tensor) -> Score:
        """RidgeCV's method: one decomposition, and each penalty's leave-one-out error."""
        n, y = self.train, torch.from_numpy(self.places).to(DEVICE).double()
        x = site.flatten(1) - site.flatten(1)[:n].mean(0)
        spread = x[:n].square().mean(0).sqrt()
        x = (x * torch.where(spread > 1e-6, 1 / spread, 0)).clamp_(-(n**0.5), n**0.5)
        kernel, mean = (x @ x[:n].T).double(), y[:n].mean(0)
        values, vectors = torch.linalg.eigh(kernel[:n] + 1e4 * x.shape[1])  # the constant frees the intercept
        shrink = 1 / (values + x.shape[1] * torch.logspace(-3, 4, 8, device=DEVICE).double()[:, None])
        duals = vectors @ (shrink[:, :, None] * (vectors.T @ (y[:n] - mean)))  # penalty, maze, target
        best = (duals / (shrink @ vectors.square().T)[:, :, None]).square().sum(1).argmin(0)
        guess = kernel[n:] @ torch.stack([duals[best[k], :, k] for k in range(2)], 1) + mean
        held = self.places[n:]
        errors = self.counts @ (guess.cpu().numpy() - held) ** 2
        r2 = (1 - errors / (self.counts @ held**2 - (self.counts @ held) ** 2 / len(held))).mean(1)
        return estimate(r2[0], r2[1:])

    def conv(self, site: Tensor) -> Score:
        return super().conv(site.cpu())


def main(folder: Path) -> None:
    experiment = json.loads((folder / "experiment.json").read_text())
    frames, prober = read_frames(folder).to(DEVICE), DeviceProber(np.array(experiment["labels"]))
    pixels = prober.both(frames)
    metrics = {kind: {name: {PIXELS: pixels[kind]} for name in experiment["models"]} for kind in ("full", "conv")}
    for name, path in experiment["models"].items():
        for site, x in activations(Impala(path).to(DEVICE).channels_last(), frames).items():
            for kind, score in prober.both(x).items():
                metrics[kind][name][site] = score
    plot(metrics, folder / "peer.png")
    print(json.dumps({"metrics": metrics}), file=REPLIES)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    sklearn.set_config(assume_finite=True)
    main(Path(sys.argv[1]))
