"""Write the checkpoint fixtures with real PyTorch: python generate.py

Every tensor of n elements holds (i - 3) / 4 for i below n, in row-major order.
Each stored type represents those values exactly.
"""

import argparse
import math
import os
from collections import OrderedDict, defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from safetensors.torch import save_file


class Payload:
    """Makes a directory if a reader runs what the pickle asks."""

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return os.mkdir, ("payload-ran",)


def ramp(*shape: int) -> torch.Tensor:
    return ((torch.arange(math.prod(shape)) - 3) / 4).reshape(shape)


def weights() -> OrderedDict[str, torch.Tensor]:
    shared = torch.cat([torch.zeros(5), ramp(6)])
    return OrderedDict(
        plain=ramp(2, 3),
        channels_last=ramp(2, 3, 2, 2).contiguous(memory_format=torch.channels_last),
        transposed=ramp(3, 4).T.contiguous().T,
        offset=shared[5:].view(3, 2),
        tied=shared[5:9],
        stepped=ramp(4).repeat_interleave(2)[::2],
        parameter=torch.nn.Parameter(ramp(5)),
        half=ramp(2, 2).half(),
        bfloat16=ramp(2, 2).bfloat16(),
        double=ramp(2, 2).double(),
        scalar=ramp(),
        empty=ramp(0, 3),
    )


def nested() -> dict[str, object]:
    return {
        "layers": {0: ramp(2), 5: {"deep": (ramp(1), None)}},
        "labels": [0, 1.5, True, "two"],
        "array": np.asfortranarray(ramp(2, 2).numpy()),
        "words": np.array(["a", "bc"], dtype=object),
        "rate": np.float64(0.25),
        "lists": defaultdict(list, a=[ramp(1)]),
        "ids": torch.tensor([2**24 + 1]),
        "args": argparse.Namespace(rate=0.1),
    }


def main() -> None:
    os.chdir(Path(__file__).parent)
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 1)
    optimiser = torch.optim.Adam(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimiser.step()
    training = {
        "model_state_dict": weights(),
        "optimizer_state_dict": optimiser.state_dict(),
    }
    extras = {
        "args": argparse.Namespace(rate=0.1),
        "reward": np.float64(1),
        "payload": Payload(),
    }

    torch.save(weights(), "top.pth")
    torch.save(training, "training.pth")
    torch.save(training, "legacy.pth", _use_new_zipfile_serialization=False)
    torch.save({"state_dict": weights(), **extras}, "extras.pth", pickle_protocol=4)
    # The device is only a tag beside each storage, so no GPU is needed to write it.
    with mock.patch("torch.serialization.location_tag", return_value="cuda:0"):
        torch.save({"state_dict": weights()}, "cuda.pth")
    dense = {
        name: t.detach().clone(memory_format=torch.contiguous_format)
        for name, t in weights().items()
    }
    save_file(dense, "torch.safetensors", metadata={"format": "pt"})

    torch.save(model, "whole.pth")
    # The legacy format would embed the class's source and its path on this machine.
    with mock.patch(
        "torch.serialization.get_source_lines_and_file", return_value=([], 0, "")
    ):
        torch.save(model, "whole_legacy.pth", _use_new_zipfile_serialization=False)
    torch.save({"w": torch.zeros(1).expand(1 << 20, 1 << 18)}, "terabyte.pth")
    torch.save({"w": torch.eye(2).to_sparse()}, "sparse.pth")
    torch.save({"epoch": 3, "net": weights()}, "elsewhere.pth")

    beside = {
        "optimizer": optimiser.state_dict(),
        "loss": ramp(),
        "ema": {"w": ramp(2)},
    }
    torch.save({"model": weights(), **beside}, "model.pth")
    negated = {name: torch._neg_view(-t.detach()) for name, t in weights().items()}
    torch.save(negated, "negated.pth")
    torch.save(ramp(2), "bare.pth")
    torch.save({"actor": {"w": ramp(2)}, "critic": {"w": ramp(1)}}, "parts.pth")
    torch.save(nested(), "nested.pth")
    torch.save(nested(), "nested5.pth", pickle_protocol=5)
    loop: list[object] = []
    loop.append(loop)
    torch.save({"loop": loop}, "loop.pth")
    np.savez(
        "kinds.npz",
        big=ramp(2).numpy().astype(">f8"),
        names=np.array([["é", "ab"], ["", "c"]]).T,
        raw=np.array([b"xy", b"z"]),
        dates=np.array(["2020-01-01"], dtype="datetime64[D]"),
    )


if __name__ == "__main__":
    main()
