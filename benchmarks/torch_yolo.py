"""A layer graph in plain PyTorch, as a peer to be timed against."""

import operator
from functools import reduce

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from utils.boxes import Array
from yolov3.models import graph
from yolov3.models.graph import Graph
from yolov3.support.runtimes import cpu_has

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class TorchYolo(nn.Module):
    """Takes uint8 images and gives logits, channels-last, in bfloat16 where that is native."""

    def __init__(self, network: Graph, training: bool) -> None:
        """Unless it is for `training`, batch norm is folded."""
        super().__init__()
        self.network, self.in_bfloat16 = network, DEVICE == "cuda" or cpu_has("bf16")
        self.blocks = nn.ModuleList(_block(layer, training) for layer in network.layers)
        self.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        self.train(training).requires_grad_(training)
        if self.in_bfloat16 and not training:
            self.to(torch.bfloat16)

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        maps: dict[str, torch.Tensor] = {}
        with torch.autocast(DEVICE, torch.bfloat16, enabled=self.in_bfloat16):
            for layer, block in zip(self.network.layers, self.blocks, strict=True):
                inputs = [maps[name] for name in layer.inputs]
                match layer:
                    case graph.Input():
                        x = images.to(DEVICE).permute(0, 3, 1, 2) / 255
                    case graph.Rescale(scale=scale, offset=offset):
                        x = inputs[0] * _by_channel(scale) + _by_channel(offset)
                    case graph.Concatenate():
                        x = torch.cat(inputs, 1)
                    case _:
                        x = block(reduce(operator.add, inputs))
                maps[layer.name] = _activate(x, layer.activation) if layer.activation else x
        return [maps[name].permute(0, 2, 3, 1).float() for name in self.network.outputs]


def _block(layer: graph.Layer, training: bool) -> nn.Module:
    match layer:
        case graph.Convolution():
            return _convolution(layer, training)
        case graph.Pool(size=size, stride=1, padding=((0, after), _)):
            return nn.Sequential(nn.ReplicationPad2d((0, after) * 2), nn.MaxPool2d(size, 1))
        case graph.Pool(size=size, stride=stride, padding=((before, _), _)):
            return nn.MaxPool2d(size, stride, before)
        case graph.Pad(margins=(rows, columns, _)):
            return nn.ZeroPad2d((*columns, *rows))
        case graph.Upsample(factor=factor):
            return nn.Upsample(scale_factor=factor)
    return nn.Identity()


def _convolution(layer: graph.Convolution, training: bool) -> nn.Module:
    (kernel, bias), normed = layer.folded(), training and layer.norm is not None
    side, _, channels, filters = kernel.shape
    padding = (side - 1) // 2
    convolution = nn.Conv2d(
        channels * layer.groups, filters, side, layer.stride, padding, 1, layer.groups, not normed
    )
    values = kernel.transpose(3, 2, 0, 1), bias
    for own, value in zip(convolution.state_dict().values(), values, strict=False):
        own.copy_(torch.from_numpy(np.ascontiguousarray(value)))
    return nn.Sequential(convolution, nn.BatchNorm2d(filters)) if normed else convolution


def _activate(x: torch.Tensor, activation: graph.Activation) -> torch.Tensor:
    if activation.function == "silu":
        return functional.silu(x, inplace=True)
    slope = activation.parameter
    return functional.leaky_relu_(x, slope) if slope else functional.relu_(x)


def _by_channel(values: float | list[float] | Array) -> torch.Tensor:
    return torch.tensor(values, device=DEVICE).reshape(-1, 1, 1)
