"""ResNet backbones, laid out as timm's are. Each returns its feature maps, finest first."""

from collections.abc import Callable, Sequence

import numpy as np
from keras import layers

from nets.blocks import Blocks, Tensor

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])

Block = Callable[[Blocks, Tensor, int, int], Tensor]


def resnet18(net: Blocks) -> tuple[Tensor, ...]:
    """Features at strides 8, 16 and 32, of 128, 256 and 512 channels."""
    return _resnet(net, _basic, (2, 2, 2, 2))


def resnet50(net: Blocks) -> tuple[Tensor, ...]:
    """Features at strides 8, 16 and 32, of 512, 1024 and 2048 channels."""
    return _resnet(net, _bottleneck, (3, 4, 6, 3))


def _resnet(net: Blocks, block: Block, depths: Sequence[int]) -> tuple[Tensor, ...]:
    # Inside the network, so that every model takes the same input.
    scale, offset = 1 / _IMAGENET_DEVIATION, -_IMAGENET_MEAN / _IMAGENET_DEVIATION
    x = layers.Rescaling(scale.tolist(), offset.tolist(), name="normalise")(net.images)
    x = net.activate(_conv(net, x, 64, 7, stride=2), "relu")
    # Zeros never win after a ReLU, and "same" would pad only below and right.
    x = layers.ZeroPadding2D(1, name="pool_pad")(x)
    x = layers.MaxPooling2D(3, 2, name=net.name("pool"))(x)

    features = []
    for stage, depth in enumerate(depths):
        for index in range(depth):
            stride = 2 if stage > 0 and index == 0 else 1
            x = _residual(net, block(net, x, 64 * 2**stage, stride), x, stride)
        features.append(x)
    return tuple(features[1:])


def _basic(net: Blocks, x: Tensor, filters: int, stride: int) -> Tensor:
    x = net.activate(_conv(net, x, filters, 3, stride), "relu")
    return _conv(net, x, filters, 3)


def _bottleneck(net: Blocks, x: Tensor, filters: int, stride: int) -> Tensor:
    x = net.activate(_conv(net, x, filters, 1), "relu")
    x = net.activate(_conv(net, x, filters, 3, stride), "relu")
    return _conv(net, x, 4 * filters, 1)


def _residual(net: Blocks, branch: Tensor, x: Tensor, stride: int) -> Tensor:
    if stride > 1 or x.shape[-1] != branch.shape[-1]:
        x = _conv(net, x, branch.shape[-1], 1, stride)
    return net.activate(net.add(branch, x), "relu")


def _conv(net: Blocks, x: Tensor, filters: int, size: int, stride: int = 1) -> Tensor:
    return net.convolution(x, filters, size, stride, batch_norm=True)
