"""Writes a Keras network as ONNX, with batch norm folded into the convolutions.

The graph takes uint8 images and returns raw logits, both channels-last.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import keras
import numpy as np
import onnx
from keras import layers
from onnx import TensorProto, helper, numpy_helper

from utils.boxes import Array
from yolov3.models.keras_layers import inputs_of, kernel_and_groups, producer
from yolov3.support.errors import UserError

_OPSET, _IR_VERSION = 18, 8


class Graph:
    """Nodes and their constants, named from a prefix."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, kind: str, *inputs: str | Array, output: str = "", **attributes: Any) -> str:
        """Append a node, whose inputs are tensor names or constants, and name its result."""
        output = output or f"{self._prefix}{kind}_{len(self.nodes)}"
        names = [
            each if isinstance(each, str) else f"{output}_{i}" for i, each in enumerate(inputs)
        ]
        self.constants += [
            numpy_helper.from_array(each, name)
            for each, name in zip(inputs, names, strict=True)
            if not isinstance(each, str)
        ]
        self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))
        return output


def to_onnx(model: keras.Model, half_kernels: bool = False) -> onnx.ModelProto:
    """The network with a free batch size, height and width."""
    graph = Graph()
    norms = {
        inputs_of(layer)[0].name: layer
        for layer in model.layers
        if isinstance(layer, layers.BatchNormalization)
    }
    tensors: dict[str, str] = {}
    for layer in model.layers:
        inputs = [tensors[source.name] for source in inputs_of(layer)]
        if isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D):
            norm = norms.get(layer.name)
            tensors[layer.name] = _convolution(graph, layer, norm, inputs[0], half_kernels)
        else:
            tensors[layer.name] = _weightless(graph, layer, inputs)

    outputs = []
    for place, tensor in enumerate(model.outputs):
        name = f"head_{place}"
        graph.add("Transpose", tensors[producer(tensor).name], output=name, perm=[0, 2, 3, 1])
        outputs.append(_declare(name, TensorProto.FLOAT, tensor.shape[-1]))
    body = helper.make_graph(
        graph.nodes,
        model.name,
        [_declare("images", TensorProto.UINT8, 3)],
        outputs,
        graph.constants,
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(body, opset_imports=opsets, ir_version=_IR_VERSION)


def _declare(name: str, kind: int, channels: int) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["batch", f"{name}_height", f"{name}_width", channels]
    return helper.make_tensor_value_info(name, kind, shape)


def _convolution(
    graph: Graph, layer: keras.Layer, norm: keras.Layer | None, x: str, half: bool
) -> str:
    kernel, groups = kernel_and_groups(layer)
    bias = layer.bias.numpy() if layer.use_bias else np.zeros(kernel.shape[-1], np.float32)
    if norm:
        gamma, beta, mean, variance = norm.get_weights()
        scale = gamma / np.sqrt(variance + norm.epsilon)
        kernel, bias = kernel * scale, (bias - mean) * scale + beta
    padding = (len(kernel) - 1) * layer.dilation_rate[0] // 2 if layer.padding == "same" else 0
    kernel = kernel.transpose(3, 2, 0, 1)
    return graph.add(
        "Conv",
        x,
        graph.add("Cast", kernel.astype(np.float16), to=TensorProto.FLOAT) if half else kernel,
        bias,
        strides=layer.strides,
        pads=[padding] * 4,
        dilations=layer.dilation_rate,
        group=groups,
    )


def _weightless(graph: Graph, layer: keras.Layer, inputs: Sequence[str]) -> str:
    match layer:
        case layers.InputLayer():
            pixels = graph.add("Cast", "images", to=TensorProto.FLOAT)
            pixels = graph.add("Transpose", pixels, perm=[0, 3, 1, 2])
            return graph.add("Mul", pixels, np.array(1 / 255, np.float32))
        case layers.BatchNormalization():
            return inputs[0]
        case layers.LeakyReLU():
            return graph.add("LeakyRelu", *inputs, alpha=float(layer.negative_slope))
        case layers.Activation() if layer.activation is keras.activations.silu:
            return graph.add("Mul", *inputs, graph.add("Sigmoid", *inputs))
        case layers.Activation() if layer.activation.__name__ in ("relu", "sigmoid", "mish"):
            return graph.add(layer.activation.__name__.capitalize(), *inputs)
        case layers.Add():
            return reduce(partial(graph.add, "Add"), inputs)
        case layers.Multiply():
            return graph.add("Mul", *reversed(inputs))  # OpenCV 4 wants the larger map first
        case layers.GlobalAveragePooling2D():
            return graph.add("GlobalAveragePool", *inputs)
        case layers.Concatenate():
            return graph.add("Concat", *inputs, axis=1)
        case layers.Rescaling():
            scale, offset = (
                np.array(each, np.float32).reshape(-1, 1, 1) for each in (layer.scale, layer.offset)
            )
            return graph.add("Add", graph.add("Mul", *inputs, scale), offset)
        case layers.MaxPooling2D():
            # What "same" pads on sides that the stride divides: the smaller half goes first.
            total = max(layer.pool_size[0] - layer.strides[0], 0) * (layer.padding == "same")
            pads = [total // 2] * 2 + [total - total // 2] * 2
            window = {"kernel_shape": layer.pool_size, "strides": layer.strides}
            return graph.add("MaxPool", *inputs, pads=pads, **window)
        case layers.AveragePooling2D():
            return graph.add(
                "AveragePool", *inputs, kernel_shape=layer.pool_size, strides=layer.strides
            )
        case layers.UpSampling2D():
            scales = np.array([1, 1, *layer.size], np.float32)
            nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            # The default mode, but OpenCV needs it spelled out.
            return graph.add("Resize", *inputs, "", scales, mode="nearest", **nearest)
        case layers.ZeroPadding2D():
            return graph.add("Pad", *inputs, _margins(layer.padding, layer.data_format).ravel())
        case layers.Cropping2D():
            starts, ends = _margins(layer.cropping, layer.data_format)
            return graph.add(
                "Slice", *inputs, starts, np.where(ends, -ends, np.iinfo(np.int64).max)
            )
    raise UserError(f"The layer {layer.name} cannot be compiled. Use --engine keras.")


def _margins(pairs: Sequence[Sequence[int]], data_format: str) -> Array:
    """Amounts before and after each channels-first axis, (2, 4)."""
    # "channels_first" on a channels-last tensor makes a layer act on width and channels.
    axes = [3, 1] if data_format == "channels_first" else [2, 3]
    margins = np.zeros((2, 4), np.int64)
    margins[:, axes] = np.transpose(pairs)
    return margins
