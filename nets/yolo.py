"""YOLOv3: a backbone, a feature pyramid and a head at each level. Outputs are coarsest first."""

from collections.abc import Callable, Sequence

import keras

from nets.backbones.darknet import darknet53, darknet_tiny
from nets.backbones.fastest import fastest_xl
from nets.blocks import Blocks, Tensor
from utils.heads import channel_count

ANCHORS_PER_HEAD = 3


def yolov3(
    classes: int,
    *,
    backbone: Callable[[Blocks], Sequence[Tensor]] = darknet53,
    spp: bool = False,
    width: float = 1.0,
) -> keras.Model:
    """YOLOv3, or with `spp` YOLOv3-SPP. `width` scales the channels of every Darknet layer.

    The model takes RGB from 0 to 1, (batch, height, width, 3). It returns the logits of three
    heads, at strides 32, 16 and 8. `backbone` must return feature maps at strides 8, 16 and 32.
    """
    net = Blocks(width)
    stride8, stride16, stride32 = backbone(net)

    x = five_convs(net, stride32, 512, spp=spp)
    large = _head(net, x, 1024, classes)

    x = five_convs(net, merge(net, x, stride16, 256), 256)
    medium = _head(net, x, 512, classes)

    x = five_convs(net, merge(net, x, stride8, 128), 128)
    small = _head(net, x, 256, classes)

    return keras.Model(net.images, [large, medium, small], name="yolov3")


def yolov3_tiny(classes: int) -> keras.Model:
    """YOLOv3-tiny: two heads, at strides 32 and 16."""
    net = Blocks()
    stride16, stride32 = darknet_tiny(net)

    x = net.conv(stride32, 256, 1)
    large = _head(net, x, 512, classes)
    medium = _head(net, merge(net, x, stride16, 128), 256, classes)

    return keras.Model(net.images, [large, medium], name="yolov3_tiny")


def yolo_fastest_xl(classes: int) -> keras.Model:
    """Yolo-Fastest 1.1 XL: tiny's two heads, on depthwise convolutions throughout."""
    net = Blocks()
    stride16, stride32 = fastest_xl(net)

    pools = [net.max_pool(stride32, size, stride=1) for size in (9, 5, 3)]
    x = net.conv(net.concatenate(*pools, stride32), 96, 1)
    large = _separable_head(net, x, classes)
    medium = _separable_head(net, net.concatenate(net.upsample(x), stride16), classes)

    return keras.Model(net.images, [large, medium], name="yolo_fastest_xl")


def five_convs(net: Blocks, x: Tensor, filters: int, spp: bool = False) -> Tensor:
    """One level of the neck. With `spp`, it has spatial pyramid pooling in its middle."""
    x = net.conv(x, filters, 1)
    x = net.conv(x, filters * 2, 3)
    x = net.conv(x, filters, 1)
    if spp:
        pools = [net.max_pool(x, size, stride=1) for size in (13, 9, 5)]
        x = net.conv(net.concatenate(*pools, x), filters, 1)
    x = net.conv(x, filters * 2, 3)
    return net.conv(x, filters, 1)


def merge(net: Blocks, coarse: Tensor, fine: Tensor, filters: int) -> Tensor:
    """Join a coarse map, narrowed and upsampled, to the next finer one."""
    return net.concatenate(net.upsample(net.conv(coarse, filters, 1)), fine)


def _head(net: Blocks, x: Tensor, filters: int, classes: int) -> Tensor:
    return net.convolution(net.conv(x, filters, 3), channel_count(ANCHORS_PER_HEAD, classes), 1)


def _separable_head(net: Blocks, x: Tensor, classes: int) -> Tensor:
    for _ in range(2):
        x = net.separable(x, x.shape[-1], 5)
    return net.convolution(x, channel_count(ANCHORS_PER_HEAD, classes), 1)
