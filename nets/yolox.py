"""YOLOX: YOLOv3 with one anchor, and with separate branches for boxes and for classes.

Outputs are finest first. With `batch_norm=False`, each convolution has a bias in its place, as in
the published files.
"""

import keras

from nets.backbones.csp_darknet import csp_darknet, csp_stage, pyramid_pooling
from nets.backbones.darknet import darknet53
from nets.blocks import Blocks, Tensor
from nets.yolo import five_convs, merge
from utils.heads import branch_mask, channel_count


def yolox(
    classes: int,
    *,
    depth: int = 1,
    width: float = 0.5,
    depthwise: bool = False,
    batch_norm: bool = True,
) -> keras.Model:
    """CSPDarknet under a path aggregation network (PAN). The defaults give YOLOX-S.

    `depth` is the number of blocks in the shortest stage, and `width` scales all channels.
    """
    net = Blocks(width, activation="silu", depthwise=depthwise, batch_norm=batch_norm)
    stride8, stride16, stride32 = csp_darknet(net, depth)

    # From coarse to fine, as in YOLOv3.
    lateral32 = net.conv(stride32, 512, 1)
    x = csp_stage(net, net.concatenate(net.upsample(lateral32), stride16), 512, depth)
    lateral16 = net.conv(x, 256, 1)
    x = csp_stage(net, net.concatenate(net.upsample(lateral16), stride8), 256, depth)
    small = _head(net, x, classes)

    # And back from fine to coarse.
    x = csp_stage(net, net.concatenate(net.conv(x, 256, 3, stride=2), lateral16), 512, depth)
    medium = _head(net, x, classes)
    x = csp_stage(net, net.concatenate(net.conv(x, 512, 3, stride=2), lateral32), 1024, depth)
    large = _head(net, x, classes)

    return keras.Model(net.images, [small, medium, large], name="yolox")


def yolox_darknet53(classes: int, *, width: float = 1.0, batch_norm: bool = True) -> keras.Model:
    """YOLOv3-SPP's backbone and neck under YOLOX's heads."""
    net = Blocks(width, batch_norm=batch_norm)
    stride8, stride16, stride32 = darknet53(net)

    x = net.conv(net.conv(stride32, 512, 1), 1024, 3)
    x = pyramid_pooling(net, x, 512, 512)
    coarse = net.conv(net.conv(x, 1024, 3), 512, 1)
    middle = five_convs(net, merge(net, coarse, stride16, 256), 256)
    fine = five_convs(net, merge(net, middle, stride8, 128), 128)

    outputs = [_head(net, level, classes) for level in (fine, middle, coarse)]
    return keras.Model(net.images, outputs, name="yolox_darknet53")


def _head(net: Blocks, x: Tensor, classes: int) -> Tensor:
    """Two branches, and one output convolution in which each row reads only its own branch."""
    x = net.conv(x, 256, 1)
    for_boxes = net.conv(net.conv(x, 256, 3), 256, 3)
    for_classes = net.conv(net.conv(x, 256, 3), 256, 3)
    both = net.concatenate(for_boxes, for_classes)
    mask = branch_mask(for_boxes.shape[-1], for_classes.shape[-1], classes)
    return net.convolution(both, channel_count(1, classes), 1, kernel_mask=mask)
