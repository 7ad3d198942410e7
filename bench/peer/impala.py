"""The IMPALA policy in PyTorch, with loupe's weight and site names."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

Hook = Callable[[str, Tensor], Tensor]


def no_hook(site: str, x: Tensor) -> Tensor:
    return x


class Impala(nn.Module):
    def __init__(self, path: str | Path) -> None:
        super().__init__()
        weights = load_file(path)
        self.layers = nn.ModuleDict()
        for key, w in weights.items():
            name, _, kind = key.rpartition(".")
            if kind == "weight":
                outs, ins = w.shape[:2]
                layer = nn.Conv2d(ins, outs, 3, padding=1) if w.ndim == 4 else nn.Linear(ins, outs)
                layer.load_state_dict({"weight": w, "bias": weights[name + ".bias"]})
                self.layers[name.replace(".", "/")] = layer

    def channels_last(self) -> "Impala":
        for p in self.parameters():
            if p.ndim == 4:
                p.data = p.data.contiguous(memory_format=torch.channels_last)
        return self

    def forward(self, x: Tensor, hook: Hook = no_hook, inplace: bool = True) -> tuple[Tensor, Tensor]:
        """Gives logits and value. With inplace, sites other than the residual stream are overwritten."""

        def layer(name: str, x: Tensor) -> Tensor:
            return hook(name + "_out", self.layers[name.replace(".", "/")](x))

        x = hook("embedder.block1.conv_in0", x)
        for block in ("embedder.block1.", "embedder.block2.", "embedder.block3."):
            x = hook(block + "maxpool_out", F.max_pool2d(layer(block + "conv", x), 3, 2, 1))
            for unit in (block + "res1.", block + "res2."):
                y = layer(unit + "conv1", hook(unit + "relu1_out", F.relu(x)))
                y = layer(unit + "conv2", hook(unit + "relu2_out", F.relu(y, inplace)))
                x = hook(unit + "resadd_out", y.add_(x) if inplace else y + x)
        x = hook("embedder.flatten_out", hook("embedder.relu3_out", F.relu(x)).flatten(1))
        x = hook("embedder.relufc_out", F.relu(layer("embedder.fc", x), inplace))
        return layer("fc_policy", x), layer("fc_value", x)[:, 0]


def read_frames(folder: str | Path) -> Tensor:
    """Gives the bench's frames as channels-last floats from 0 to 1."""
    rgb = np.fromfile(Path(folder, "frames"), np.uint8).reshape(-1, 64, 64, 3)
    return torch.from_numpy(rgb).permute(0, 3, 1, 2).float().div_(255)
