"""Darknet's `.cfg`, `.weights` and `.names`, from a Keras network's layers."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import cv2
import keras
import numpy as np
from keras import layers

from nets.blocks import BATCH_NORM_EPSILON, LEAKY_SLOPE
from nets.builder import GREY_LAYER, LUMA
from nets.sections import MaxPool, Yolo
from utils.anchors import Head, all_anchors
from utils.boxes import Array
from yolov3.exporting.job import Job
from yolov3.inference.engines.engine import Engine, Output
from yolov3.inference.engines.keras import keras_engine
from yolov3.models.formats.darknet import open_darknet
from yolov3.models.formats.darknet_cfg import OUR_KEY, Cfg, read_cfg
from yolov3.models.formats.darknet_weights import pack_units, read_units
from yolov3.models.import_options import ImportOptions
from yolov3.models.info import ModelInfo
from yolov3.models.keras_layers import Unit, inputs_of, kernel_and_groups, producer
from yolov3.support.errors import UserError
from yolov3.support.name_files import write_classes

_ACTIVATIONS = {"relu": "relu", "sigmoid": "logistic", "silu": "swish", "mish": "mish"}
_CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D)
# These come with the section of the layer that they follow.
_PARTS_OF_SECTIONS = (layers.BatchNormalization, layers.LeakyReLU, layers.Activation)
_OPENCV_EPSILON = 1e-6


def write_darknet(job: Job, path: Path) -> None:
    """Write the weights to `path`, and the other two files beside it."""
    cfg = _Cfg(job.network, job.export.model)
    path.with_suffix(".cfg").write_text(cfg.text(), newline="\n")
    path.write_bytes(pack_units(cfg.units))
    write_classes(path.with_suffix(".names"), job.export.model.classes)


def open_darknet_export(path: Path) -> tuple[ModelInfo, Engine, str]:
    """What the files say, an engine that gives their logits, and that engine's name."""
    stored, cfg = open_darknet(path, ImportOptions()), read_cfg(path.with_suffix(".cfg"))
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        return stored.info, keras_engine(stored.build()), "our importer (OpenCV 5 has none)"
    if any(convolution.dilation > 1 for convolution in cfg.convolutions):
        return stored.info, keras_engine(stored.build()), "our importer (OpenCV ignores dilation)"
    net = _in_opencv(cfg, path)
    outputs = [f"conv_{i - 1}" for i, each in enumerate(cfg.sections) if isinstance(each, Yolo)]

    def run(image: Array) -> list[Array]:
        pixels = image[0] @ np.array(LUMA, np.float32) if cfg.grey else image[0]
        net.setInput(cv2.dnn.blobFromImage(pixels, 1 / 255))
        return [logits.transpose(0, 2, 3, 1).copy() for logits in net.forward(outputs)]

    engine = Engine.unbatched(run, Output.LOGITS)
    return stored.info, engine, f"OpenCV {cv2.__version__} with Darknet's epsilon"


def _in_opencv(cfg: Cfg, weights: Path) -> cv2.dnn.Net:
    """OpenCV's batch norm adds a smaller epsilon than Darknet's, so the variances make it up."""
    shortfall = np.float32(BATCH_NORM_EPSILON - _OPENCV_EPSILON)
    units = zip(cfg.convolutions, read_units(weights, cfg.convolutions), strict=True)
    content = pack_units(
        [*unit[:-1], unit[-1] + shortfall] if each.batch_norm else unit for each, unit in units
    )
    return cv2.dnn.readNetFromDarknet(
        np.fromfile(cfg.path, np.uint8), np.frombuffer(content, np.uint8)
    )


class _Cfg:
    """A network as Darknet's sections, with its convolutions in their first order."""

    def __init__(self, network: keras.Model, info: ModelInfo) -> None:
        self.units: list[Unit] = []
        self._info = info
        self._sections: list[tuple[str, dict[str, Any]]] = []
        self._grey = any(layer.name == GREY_LAYER for layer in network.layers)
        self._places = {GREY_LAYER if self._grey else producer(network.inputs[0]).name: -1}
        self._takers = defaultdict(list)
        for layer in network.layers:
            for source in inputs_of(layer):
                self._takers[source.name].append(layer)

        outputs = (producer(tensor).name for tensor in network.outputs)
        self._heads = dict(zip(outputs, info.heads, strict=True))
        convolutions = [layer for layer in network.layers if isinstance(layer, _CONVOLUTIONS)]
        for layer in sorted(convolutions, key=lambda each: (len(each.name), each.name)):
            self._place_of(layer)
        for name in self._heads:
            self._place_of(network.get_layer(name))

    def text(self) -> str:
        width, height = self._info.size
        net = {"batch": 1, "subdivisions": 1, "width": width, "height": height}
        net |= {"channels": 1 if self._grey else 3, "letter_box": int(self._info.letterbox)}
        if not self._info.multi_label:
            net[f"{OUR_KEY}multi_label"] = 0
        return "\n".join(
            f"[{kind}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())
            for kind, keys in [("net", net), *self._sections]
        )

    def _place_of(self, layer: keras.Layer) -> int:
        """The section that gives a layer's output, added now if need be."""
        if isinstance(layer, _PARTS_OF_SECTIONS) and layer.name not in self._places:
            self._place_of(*inputs_of(layer))
        if layer.name not in self._places:
            last = self._add(layer)
            self._places[layer.name] = self._places[last.name] = len(self._sections) - 1
            if last.name in self._heads:
                self._sections.append(("yolo", self._yolo(self._heads[last.name])))
        return self._places[layer.name]

    def _add(self, layer: keras.Layer) -> keras.Layer:
        """Add a layer's section, and return the last layer that the section stands for."""
        source, *others = inputs_of(layer)
        match layer:
            case layers.Conv2D() | layers.DepthwiseConv2D():
                return self._convolution(layer, source)
            case layers.Add() | layers.Multiply() if len(others) == 1:
                kind = "shortcut" if isinstance(layer, layers.Add) else "scale_channels"
                last, activation = self._activation_after(layer)
                keys = {"from": self._place_of(others[0]), "activation": activation}
                self._append(kind, source, keys)
                return last
            case layers.Concatenate():
                self._route([source, *others])
            case layers.Cropping2D(data_format="channels_first") if _is_equal_part(layer):
                part, whole = layer.output.shape[-1], layer.input.shape[-1]
                self._route([source], groups=whole // part, group_id=layer.cropping[1][0] // part)
            case layers.GlobalAveragePooling2D():
                self._append("avgpool", source, {})
            case layers.UpSampling2D():
                self._append("upsample", source, {"stride": layer.size[0]})
            case layers.MaxPooling2D(padding="same"):
                size, stride = layer.pool_size[0], layer.strides[0]
                keys = {"size": size, "stride": stride}
                if not MaxPool(size, stride, padding=size - 1).is_same:
                    keys["padding"] = size - stride
                self._append("maxpool", source, keys)
            case _:
                raise UserError(
                    f"Darknet has no layer like this network's '{layer.name}'"
                    f" ({type(layer).__name__}). Export it in another format, such as onnx."
                )
        return layer

    def _convolution(self, layer: keras.Layer, source: keras.Layer) -> keras.Layer:
        kernel, groups = kernel_and_groups(layer)
        size, padding = len(kernel), len(kernel) // 2 if layer.padding == "same" else 0
        if source.name == f"{layer.name}_pad":
            padding, (source,) = source.padding[0][0], inputs_of(source)
        keys: dict[str, Any] = {"filters": kernel.shape[-1], "size": size}
        keys["stride"] = layer.strides[0]
        keys |= {"pad": 1} if padding == size // 2 else {"padding": padding}
        extras = {"groups": groups, "dilation": layer.dilation_rate[0]}
        keys |= {key: value for key, value in extras.items() if value > 1}
        if layer.use_bias:
            vectors = [layer.bias.numpy()]
        else:
            (layer,) = self._takers[layer.name]
            *vectors, variance = layer.get_weights()
            # Darknet's epsilon is fixed, so any other one goes into the variance.
            vectors.append(variance + np.float32(layer.epsilon - BATCH_NORM_EPSILON))
            keys["batch_normalize"] = 1
        last, keys["activation"] = self._activation_after(layer)
        self._append("convolutional", source, keys)
        self.units.append([kernel, *vectors])
        return last

    def _activation_after(self, layer: keras.Layer) -> tuple[keras.Layer, str]:
        match self._takers[layer.name]:
            case [layers.LeakyReLU() as leaky] if np.isclose(leaky.negative_slope, LEAKY_SLOPE):
                return leaky, "leaky"
            case [layers.Activation() as other] if other.activation.__name__ in _ACTIVATIONS:
                return other, _ACTIVATIONS[other.activation.__name__]
        return layer, "linear"

    def _append(self, kind: str, source: keras.Layer, keys: dict[str, Any]) -> None:
        """A section reads the one before it, so any other source takes a route first."""
        if self._place_of(source) != len(self._sections) - 1:
            self._route([source])
        self._sections.append((kind, keys))

    def _route(self, sources: list[keras.Layer], **keys: int) -> None:
        places = ",".join(str(self._place_of(source)) for source in sources)
        self._sections.append(("route", {"layers": places, **keys}))

    def _yolo(self, head: Head) -> dict[str, Any]:
        finest_first = sorted(self._info.heads, key=lambda each: each.stride)
        anchors = all_anchors(finest_first)
        first = sum(len(each.anchors) for each in finest_first[: finest_first.index(head)])
        keys = {
            "mask": ",".join(map(str, range(first, first + len(head.anchors)))),
            "anchors": ",".join(f"{value:.9g}" for value in anchors.ravel()),
            "classes": len(self._info.classes),
            "num": len(anchors),
        }
        return keys if head.scale_x_y == 1 else keys | {"scale_x_y": head.scale_x_y}


def _is_equal_part(cropping: keras.Layer) -> bool:
    """Whether a slice of channels is one of several equal ones, as a route's group is."""
    part = cropping.output.shape[-1]
    return all(margin % part == 0 for margin in cropping.cropping[1])
