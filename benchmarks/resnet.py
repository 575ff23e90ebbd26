"""The CIFAR-10 ResNet-20 of He, Zhang, Ren and Sun (2016).

``layer3`` gives the 4,096 features of the last convolutions, and ``pool`` their 64 means::

    TorchEmbedder(load(path), layer="pool", channel_axis=-1, preprocess=preprocess)

Its layers are named to suit the weights trained by Yerlan Idelbayev (BSD 2-clause).
"""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


class Block(nn.Module):
    """Two convolutions and a shortcut. A block that widens also halves the image."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.padding = (n_out - n_in) // 2
        self.conv1 = _convolution(n_in, n_out, stride=2 if self.padding else 1)
        self.bn1 = nn.BatchNorm2d(n_out)
        self.conv2 = _convolution(n_out, n_out)
        self.bn2 = nn.BatchNorm2d(n_out)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.padding:
            x = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.padding, self.padding))
        return (residual + x).relu_()


def resnet20() -> nn.Module:
    """Build the network, untrained."""
    return nn.Sequential(
        OrderedDict(
            conv1=_convolution(3, 16),
            bn1=nn.BatchNorm2d(16),
            relu=nn.ReLU(inplace=True),
            layer1=_stage(16, 16),
            layer2=_stage(16, 32),
            layer3=_stage(32, 64),
            pool=nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
            linear=nn.Linear(64, 10),
        )
    )


def load(path: str | Path) -> nn.Module:
    """Give the network in evaluation mode, with the weights in an ``.npz`` file."""
    network = resnet20()
    with np.load(path) as file:
        network.load_state_dict({name: torch.from_numpy(file[name]) for name in file})
    return network.eval()


def preprocess(images: Tensor) -> Tensor:
    """Standardise float RGB images of shape (n, 3, h, w), whose values run to 255."""
    mean, std = images.new_tensor([MEAN, STD])[:, :, None, None]
    return (images / 255 - mean) / std


def _convolution(n_in: int, n_out: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(n_in, n_out, 3, stride=stride, padding=1, bias=False)


def _stage(n_in: int, n_out: int) -> nn.Module:
    return nn.Sequential(Block(n_in, n_out), Block(n_out, n_out), Block(n_out, n_out))
