"""Writes a graph as a Darknet cfg and its weights."""

import textwrap
from typing import Any, NamedTuple

import numpy as np

from utils.anchors import all_anchors
from utils.boxes import Array
from utils.heads import Head
from yolov3.models import graph
from yolov3.models.backbone import ancestors
from yolov3.models.formats.darknet_cfg import OUR_KEY
from yolov3.models.formats.darknet_graph import GREY_LAYER
from yolov3.models.formats.darknet_sections import ACTIVATIONS, BATCH_NORM_EPSILON
from yolov3.models.formats.darknet_weights import pack_units
from yolov3.models.graph import Graph
from yolov3.models.info import ModelInfo
from yolov3.support.errors import UserError

_ACTIVATION_NAMES = {activation: name for name, activation in ACTIVATIONS.items()}
_ONLY_IN_THE_FORK = ("scale_x_y", "swish", "mish", "dilation", "group_id", "scale_channels")


class DarknetFiles(NamedTuple):
    cfg: str
    weights: bytes
    readers: str
    """A sentence that says which programs read the files rightly. The cfg begins with it."""


def to_darknet(network: Graph, info: ModelInfo) -> DarknetFiles:
    """The content of a network's `.cfg` and `.weights`. A layer that Darknet lacks is refused."""
    grey = GREY_LAYER in network.inputs
    first = GREY_LAYER if grey else network.layers[0].name
    net = {"batch": 1, "subdivisions": 1, "width": info.size[0], "height": info.size[1]}
    net |= {"channels": 1 if grey else 3, "letter_box": int(info.letterbox)}
    if not info.multi_label:
        net[f"{OUR_KEY}multi_label"] = 0
    if info.box_voting:
        net[f"{OUR_KEY}box_voting"] = 1
    if info.tile:
        net[f"{OUR_KEY}tile"] = info.tile[0]

    writer, before_first = _Writer(network, first), ancestors(network.inputs, first)
    heads = dict(zip(network.outputs, info.heads, strict=True))
    for layer in network.layers:
        if layer.name not in before_first:
            writer.write(layer)
        if layer.name in heads:
            writer.sections.append(("yolo", _yolo(heads[layer.name], info)))
    text = "\n".join(
        f"[{kind}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())
        for kind, keys in [("net", net), *writer.sections]
    )
    convolutions = (layer for layer in network.layers if isinstance(layer, graph.Convolution))
    readers = _readers(writer.sections)
    heading = textwrap.indent(textwrap.fill(readers, 98), "# ")
    return DarknetFiles(f"{heading}\n\n{text}", pack_units(map(_unit, convolutions)), readers)


def _readers(sections: list[tuple[str, dict[str, Any]]]) -> str:
    """Say which Darknet a cfg is for. The original runs on with a key that it does not know."""
    used = {word for kind, keys in sections for word in (kind, *keys, keys.get("activation"))}
    extensions = [word for word in _ONLY_IN_THE_FORK if word in used]
    opencv = "" if "dilation" in used else " and for OpenCV 4"
    if not extensions:
        return f"This model is for the original Darknet (pjreddie's), for AlexeyAB's fork{opencv}."
    return (
        f"This model is for AlexeyAB's fork of Darknet{opencv}. The original Darknet (pjreddie's)"
        f" would give wrong boxes, because it does not know {', '.join(extensions)}."
    )


class _Writer:
    """Collects sections, as their kind and their keys."""

    def __init__(self, network: Graph, first: str) -> None:
        self.sections: list[tuple[str, dict[str, Any]]] = []
        self._channels = network.channels
        self._indices = {first: -1}

    def write(self, layer: graph.Layer) -> None:
        kind, keys = self._section(layer)
        if layer.activation not in _ACTIVATION_NAMES:
            raise _no_such_layer(layer, layer.activation)
        if kind in ("convolutional", "shortcut", "scale_channels"):
            keys["activation"] = _ACTIVATION_NAMES[layer.activation]
        elif layer.activation:
            raise _no_such_layer(layer, layer.activation)
        # A section reads the one before it, so any other source takes a route first.
        if kind != "route" and self._indices[layer.inputs[0]] != len(self.sections) - 1:
            self.sections.append(("route", {"layers": self._refer(layer, layer.inputs[:1])}))
        self._indices[layer.name] = len(self.sections)
        self.sections.append((kind, keys))

    def _section(self, layer: graph.Layer) -> tuple[str, dict[str, Any]]:
        match layer:
            case graph.Convolution():
                return "convolutional", _convolution(layer)
            case graph.Add(inputs=[_, other]):
                return "shortcut", {"from": self._refer(layer, (other,))}
            case graph.Multiply(inputs=[_, other]):
                return "scale_channels", {"from": self._refer(layer, (other,))}
            case graph.Concatenate():
                return "route", {"layers": self._refer(layer, layer.inputs)}
            case graph.Crop(margins=((0, 0), (0, 0), (before, after))):
                part = self._channels[layer.name]
                if before % part == after % part == 0:
                    group = {"groups": (before + after) // part + 1, "group_id": before // part}
                    return "route", {"layers": self._refer(layer, layer.inputs), **group}
            case graph.GlobalAveragePool():
                return "avgpool", {}
            case graph.Upsample(factor=factor):
                return "upsample", {"stride": factor}
            case graph.Pool(kind="max", size=size, stride=stride):
                keys = {"size": size, "stride": stride}
                padding = size - stride if layer.padding == "same" else sum(layer.padding[0])
                return "maxpool", keys if padding == size - 1 else keys | {"padding": padding}
        raise _no_such_layer(layer)

    def _refer(self, layer: graph.Layer, sources: tuple[str, ...]) -> str:
        if min(indices := [self._indices[name] for name in sources]) < 0:
            raise _no_such_layer(layer)  # only the first section can read the image
        return ",".join(map(str, indices))


def _convolution(layer: graph.Convolution) -> dict[str, Any]:
    size, columns, _, filters = layer.kernel.shape
    if layer.padding == "same" or size != columns or np.ptp(layer.padding):
        raise _no_such_layer(layer)
    padding = layer.padding[0][0]
    keys: dict[str, Any] = {"filters": filters, "size": size, "stride": layer.stride}
    keys |= {"pad": 1} if padding == size // 2 * layer.dilation else {"padding": padding}
    extras = {"groups": layer.groups, "dilation": layer.dilation}
    keys |= {key: value for key, value in extras.items() if value > 1}
    return keys | {"batch_normalize": 1} if layer.norm else keys


def _unit(layer: graph.Convolution) -> list[Array]:
    if layer.norm is None:
        return list(layer.folded())
    gamma, beta, mean, variance, epsilon = layer.norm
    mean = mean if layer.bias is None else mean - layer.bias
    # Darknet's epsilon is fixed, so any other one goes into the variance.
    return [layer.kernel, gamma, beta, mean, variance + np.float32(epsilon - BATCH_NORM_EPSILON)]


def _yolo(head: Head, info: ModelInfo) -> dict[str, Any]:
    finest_first = sorted(info.heads, key=lambda each: each.stride)
    anchors = all_anchors(finest_first)
    first = sum(len(each.anchors) for each in finest_first[: finest_first.index(head)])
    keys = {
        "mask": ",".join(map(str, range(first, first + len(head.anchors)))),
        "anchors": ",".join(f"{value:.9g}" for value in anchors.ravel()),
        "classes": len(info.classes),
        "num": len(anchors),
        "thresh": 0,  # without this key, OpenCV drops every score under 0.2
    }
    return keys if head.scale_x_y == 1 else keys | {"scale_x_y": head.scale_x_y}


def _no_such_layer(layer: graph.Layer, activation: graph.Activation | None = None) -> UserError:
    kind = type(layer).__name__ + (f" with {activation.function}" if activation else "")
    return UserError(
        f"Darknet has no layer like this network's '{layer.name}' ({kind}). Export it in another"
        " format, such as onnx."
    )
