"""The network of each preset. `yolov3/models/zoo.py` has their input sizes, anchors and weights."""

from collections.abc import Callable
from functools import partial

import keras

from nets.backbones.darknet import darknet53
from nets.backbones.resnet import resnet18, resnet50
from nets.yolo import yolo_fastest_xl, yolov3, yolov3_tiny
from nets.yolox import yolox, yolox_darknet53

NETWORKS: dict[str, Callable[..., keras.Model]] = {
    "yolov3": yolov3,
    "yolov3-tiny": yolov3_tiny,
    "yolov3-spp": partial(yolov3, spp=True),
    "yolo-fastest-xl": yolo_fastest_xl,
    "yolov3-slim": partial(yolov3, backbone=partial(darknet53, depths=(1, 1, 2, 2, 1)), width=0.25),
    # ResNet-18's features have half the channels of Darknet53's, so its neck has too.
    "yolov3-resnet18": partial(yolov3, backbone=resnet18, width=0.5),
    "yolov3-resnet50": partial(yolov3, backbone=resnet50),
    "yolox-nano": partial(yolox, width=0.25, depthwise=True),
    "yolox-tiny": partial(yolox, width=0.375),
    "yolox-s": partial(yolox, width=0.5),
    "yolox-m": partial(yolox, width=0.75, depth=2),
    "yolox-darknet53": yolox_darknet53,
}
"""Each function takes the number of classes, and builds the network with random weights."""
