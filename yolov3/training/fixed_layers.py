"""Settles which layers of a start learn, and gives a YOLOX's learning layers their batch norm."""

from collections.abc import Iterable
from dataclasses import replace

from utils.boxes import Array
from yolov3.models.backbone import ancestors
from yolov3.models.batch_norm import folded_convolutions, with_batch_norm
from yolov3.models.formats.keras_builder import to_keras
from yolov3.models.formats.keras_graph import from_keras
from yolov3.models.graph import Convolution
from yolov3.training.start import Start


def ready_to_learn(start: Start, fixed_stride: int, images: Iterable[Array]) -> Start:
    """The start with its backbone fixed up to a stride, and with any batch norm put back.

    YOLOX's files have their batch norm folded into the convolutions. Its statistics are then
    measured on `images`, which are like the training images.
    """
    if not (fixed_stride or start.branches):
        return start
    graph = from_keras(start.network)
    backbone = ancestors(graph.inputs, start.info.backbone_end)
    early = [
        layer
        for layer in graph.layers
        if isinstance(layer, Convolution)
        and layer.name in backbone
        and graph.strides[layer.name] <= fixed_stride
    ]
    norms = {f"{layer.name}_bn" for layer in early if layer.norm}
    fixed = start.fixed_layers | norms | {layer.name for layer in early}
    network = start.network
    if set(folded_convolutions(graph)) - fixed:
        network = to_keras(with_batch_norm(graph, (image[None] for image in images), leave=fixed))
    return replace(start, network=network, fixed_layers=fixed)
