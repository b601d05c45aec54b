"""Builds the network that a Darknet cfg describes."""

from collections.abc import Sequence
from dataclasses import replace

import keras
from keras import layers

from nets import sections
from nets.blocks import BATCH_NORM_EPSILON, Blocks, Tensor

GREY_LAYER = "grey"
LUMA = (0.299, 0.587, 0.114)
"""The shares of red, green and blue in the grey that Darknet and OpenCV read."""


def build(
    cfg: Sequence[sections.Section], epsilon: float = BATCH_NORM_EPSILON, *, grey: bool = False
) -> keras.Model:
    """A model with one output a [yolo] section, or the last section's where there is none.

    It takes RGB even if the sections take `grey`.
    """
    net = Blocks(epsilon=epsilon)
    images = _grey(net) if grey else net.images
    tensors: list[Tensor] = []
    for section in cfg:
        tensors.append(_add(net, section, tensors[-1] if tensors else images, tensors))
    heads = [
        x for section, x in zip(cfg, tensors, strict=True) if isinstance(section, sections.Yolo)
    ]
    return keras.Model(net.images, heads or tensors[-1:], name="darknet")


def _grey(net: Blocks) -> Tensor:
    # Not a convolution, which training would change.
    parts = [_scale(net, _channels(net, net.images, i, 1), share) for i, share in enumerate(LUMA)]
    return layers.Add(name=GREY_LAYER)(parts)


def _add(net: Blocks, section: sections.Section, x: Tensor, earlier: Sequence[Tensor]) -> Tensor:
    match section:
        case sections.Convolution(stride=stride, dilation=dilation) if stride > 1 and dilation > 1:
            # Keras takes only one of the two at a time.
            return net.max_pool(_add(net, replace(section, stride=1), x, earlier), 1, stride)
        case sections.Convolution():
            x = net.convolution(
                x,
                section.filters,
                section.size,
                section.stride,
                padding=section.padding,
                groups=section.groups,
                dilation=section.dilation,
                batch_norm=section.batch_norm,
            )
            return net.activate(x, section.activation)
        case sections.Shortcut(sources, alpha, beta, activation):
            others = [
                _scale(net, _channels(net, earlier[i], 0, x.shape[-1]), beta) for i in sources
            ]
            return net.activate(net.add(_scale(net, x, alpha), *others), activation)
        case sections.ScaleChannels(source, activation):
            x = layers.Multiply(name=net.name("multiply"))([x, earlier[source]])
            return net.activate(x, activation)
        case sections.Route(sources, groups, group_id):
            counts = [earlier[i].shape[-1] // groups for i in sources]
            parts = [
                _channels(net, earlier[i], group_id * count, count)
                for i, count in zip(sources, counts, strict=True)
            ]
            return net.concatenate(*parts) if len(parts) > 1 else parts[0]
        case sections.Upsample(stride, scale) if stride < 0:
            x = layers.AveragePooling2D(-stride, name=net.name("average"))(x)
            return _scale(net, x, scale * stride**2)
        case sections.Upsample(stride, scale):
            return _scale(net, net.upsample(x, stride), scale)
        case sections.MaxPool():
            return _max_pool(net, x, section)
        case sections.AveragePool():
            return layers.GlobalAveragePooling2D(keepdims=True, name=net.name("average"))(x)
        case sections.Softmax():
            return net.activate(x, "softmax")
        case sections.Dropout() | sections.Yolo():
            return x


def _max_pool(net: Blocks, x: Tensor, pool: sections.MaxPool) -> Tensor:
    if pool.is_same:
        return net.max_pool(x, pool.size, pool.stride)
    # Darknet's windows are every stride-th of those at stride 1.
    x = net.max_pool(x, pool.size, 1)
    before = (pool.size - 1) // 2 - pool.padding // 2
    after = pool.size - 1 - pool.padding - before
    if before or after:
        x = layers.Cropping2D(((before, after), (before, after)), name=net.name("crop"))(x)
    return net.max_pool(x, 1, pool.stride)


def _channels(net: Blocks, x: Tensor, start: int, count: int) -> Tensor:
    """`count` channels from `start` on, with zeros for those that are not there."""
    # Told "channels_first", these layers act on the last axis; a Python slice would not reload.
    spare = x.shape[-1] - start - count
    if spare < 0:
        return layers.ZeroPadding2D(((0, 0), (0, -spare)), "channels_first", name=net.name("fill"))(
            x
        )
    if start or spare:
        return layers.Cropping2D(
            ((0, 0), (start, spare)), "channels_first", name=net.name("slice")
        )(x)
    return x


def _scale(net: Blocks, x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else layers.Rescaling(factor, name=net.name("scale"))(x)
