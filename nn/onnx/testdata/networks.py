"""Well-known networks, written as people write them, and examples of their inputs."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class NatureCNN(nn.Module):
    """As CleanRL's Atari agent has it."""

    def __init__(self) -> None:
        super().__init__()
        convs = [
            nn.Conv2d(4, 32, 8, 4),
            nn.ReLU(),
            nn.Conv2d(32, 64, 4, 2),
            nn.ReLU(),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(),
        ]
        self.network = nn.Sequential(
            *convs, nn.Flatten(), nn.Linear(3136, 512), nn.ReLU()
        )
        self.actor, self.critic = nn.Linear(512, 6), nn.Linear(512, 1)

    def forward(self, observation: Tensor) -> Any:
        hidden = self.network(observation / 255.0)
        return self.actor(hidden), self.critic(hidden)


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (
            nn.Conv2d(channels, channels, 3, padding=1),
            nn.Conv2d(channels, channels, 3, padding=1),
        )

    def forward(self, x: Tensor) -> Any:
        return x + self.conv2(F.relu(self.conv1(F.relu(x))))


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv, self.res1, self.res2 = (
            nn.Conv2d(inputs, outputs, 3, padding=1),
            Residual(outputs),
            Residual(outputs),
        )

    def forward(self, x: Tensor) -> Any:
        return self.res2(self.res1(F.max_pool2d(self.conv(x), 3, 2, 1)))


class Impala(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.Sequential(Stage(3, 16), Stage(16, 32), Stage(32, 32))
        self.fc, self.actor, self.critic = (
            nn.Linear(2048, 256),
            nn.Linear(256, 15),
            nn.Linear(256, 1),
        )

    def forward(self, observation: Tensor) -> Any:
        x = F.relu(self.blocks(observation))
        hidden = F.relu(self.fc(x.reshape(x.size(0), -1)))
        return self.actor(hidden), self.critic(hidden).squeeze(-1)


class ImpalaOfBytes(Impala):
    """It takes frames as Procgen gives them, as CleanRL's does."""

    def forward(self, observation: Tensor) -> Any:
        return super().forward(observation.permute(0, 3, 1, 2) / 255.0)


class ConvLSTM(nn.Module):
    """Takes three ticks for each observation."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.gates = (
            nn.Conv2d(3, 32, 3, padding=1),
            nn.Conv2d(64, 128, 3, padding=1),
        )
        self.head = nn.Linear(3200, 5)

    def forward(self, observation: Tensor, h: Tensor, c: Tensor) -> Any:
        x = self.encoder(observation)
        for _ in range(3):
            i, f, o, g = self.gates(torch.cat([x, h], 1)).chunk(4, 1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            h = torch.sigmoid(o) * torch.tanh(c)
        return self.head(h.flatten(1)), h, c


class GRUAgent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(64, 256), nn.Tanh())
        self.core, self.actor = nn.GRU(256, 256, batch_first=True), nn.Linear(256, 7)

    def forward(self, observation: Tensor, h: Tensor) -> Any:
        x, h = self.core(self.encoder(observation), h.unsqueeze(0))
        return self.actor(x), h.squeeze(0)


class Reader(nn.Module):
    """Two layers of LSTM in both directions, and the cells that are not one op."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.lstm = (
            nn.Embedding(20, 8),
            nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True),
        )
        self.gru, self.cell, self.head = (
            nn.GRUCell(12, 5),
            nn.LSTMCell(5, 4),
            nn.Linear(4, 3),
        )

    def forward(self, tokens: Tensor) -> Any:
        x, (h, _) = self.lstm(self.embed(tokens))
        return self.head(
            self.cell(self.gru(x[:, -1] + torch.cat([h[0], h[3]], 1)))[0]
        ).log_softmax(-1)


class Gaussian(nn.Module):
    """As CleanRL's agent for continuous actions has it."""

    def __init__(self) -> None:
        super().__init__()
        self.actor_mean = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2))
        self.actor_logstd = nn.Parameter(torch.randn(1, 2))

    def forward(self, observation: Tensor) -> Any:
        mean = self.actor_mean(observation)
        return mean, self.actor_logstd.expand_as(mean)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = (
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.conv2, self.bn2 = (
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.relu = nn.ReLU(inplace=True)
        shortcut = [
            nn.Conv2d(inputs, outputs, 1, stride, bias=False),
            nn.BatchNorm2d(outputs),
        ]
        self.downsample = nn.Sequential(*shortcut[: 2 * (stride - 1)])

    def forward(self, x: Tensor) -> Any:
        return self.relu(
            self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
            + self.downsample(x)
        )


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1, self.maxpool = (
            nn.Conv2d(3, 64, 7, 2, 3, bias=False),
            nn.BatchNorm2d(64),
            nn.MaxPool2d(3, 2, 1),
        )
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, n // 2), n), Block(n, n))
            for n in (64, 128, 256, 512)
        )
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(512, 1000)

    def forward(self, image: Tensor) -> Any:
        x = self.maxpool(F.relu(self.bn1(self.conv1(image))))
        return self.fc(
            torch.flatten(
                self.avgpool(self.layer4(self.layer3(self.layer2(self.layer1(x))))), 1
            )
        )


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.positions = (
            nn.Embedding(1000, 256),
            nn.Parameter(torch.randn(1, 128, 256)),
        )
        layer = nn.TransformerEncoderLayer(
            256, 4, 1024, activation="gelu", batch_first=True
        )
        self.encoder, self.head = (
            nn.TransformerEncoder(layer, 4, enable_nested_tensor=False),
            nn.Linear(256, 10),
        )

    def forward(self, tokens: Tensor) -> Any:
        x = self.embed(tokens) + self.positions[:, : tokens.size(1)]
        return self.head(self.encoder(x, src_key_padding_mask=tokens == 0).mean(1))


class Mobile(nn.Module):
    """The other layers of convolutional networks."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1, padding_mode="reflect"),
            nn.GroupNorm(2, 8),
            nn.Hardswish(),
        )
        self.depthwise = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=2, dilation=2, groups=8),
            nn.ReLU6(),
            nn.AvgPool2d(2),
        )
        self.excite = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.SiLU()
        )
        self.up = nn.Sequential(
            nn.ConvTranspose2d(8, 8, 4, 2, 1),
            nn.PReLU(8),
            nn.BatchNorm2d(8),
            nn.PixelShuffle(2),
        )

    def forward(self, image: Tensor) -> Any:
        x = self.depthwise(self.stem(image))
        return F.interpolate(
            self.up(x * self.excite(x)), scale_factor=1.5, mode="bilinear"
        )


def build(name: str, batch: int) -> tuple[nn.Module, dict[str, Tensor], list[str], str]:
    """Gives a network, its inputs, the names of its outputs, and a module whose gradient is worth comparing."""
    torch.manual_seed(1)

    def noise(*shape: int) -> Tensor:
        return torch.randn(batch, *shape)

    def whole(below: int, *shape: int) -> Tensor:
        return torch.randint(below, (batch, *shape))

    policy, state = (
        ["logits", "value"],
        {"h": noise(32, 10, 10), "c": noise(32, 10, 10)},
    )
    padded = (1 + whole(999, 64)) * (
        torch.arange(64) < 64 - 9 * (torch.arange(batch)[:, None] % 4)
    )
    kind, inputs, outputs, module = {
        "nature": (
            NatureCNN,
            {"observation": whole(256, 4, 84, 84).float()},
            policy,
            "network.2",
        ),
        "impala": (
            Impala,
            {"observation": whole(256, 3, 64, 64) / 255},
            policy,
            "blocks.1.res1",
        ),
        "impala-bytes": (
            ImpalaOfBytes,
            {"observation": whole(256, 64, 64, 3).byte()},
            policy,
            "blocks.1.conv",
        ),
        "convlstm": (
            ConvLSTM,
            {"observation": noise(3, 10, 10), **state},
            ["logits", "next_h", "next_c"],
            "encoder",
        ),
        "gru": (
            GRUAgent,
            {"observation": noise(16, 64), "h": noise(256)},
            ["logits", "next_h"],
            "encoder.0",
        ),
        "reader": (Reader, {"tokens": whole(20, 5)}, ["y"], "embed"),
        "gaussian": (
            Gaussian,
            {"observation": noise(3)},
            ["mean", "log_std"],
            "actor_mean.1",
        ),
        "resnet18": (
            ResNet18,
            {"image": noise(3, 224, 224)},
            ["logits"],
            "layer4.0.relu",
        ),
        "encoder": (
            Encoder,
            {"tokens": padded},
            ["logits"],
            "encoder.layers.1.linear1",
        ),
        "mobile": (Mobile, {"image": noise(3, 16, 16)}, ["y"], "depthwise.0"),
    }[name]
    torch.manual_seed(2)
    model = kind().eval()
    with torch.no_grad():
        for value in model.state_dict().values():
            if value.ndim == 1:  # so that no gain is 1, and no bias 0
                value += torch.rand_like(value) / 10
    return model, inputs, outputs, module
