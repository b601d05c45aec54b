"""Writes a graph as ONNX, with batch norm folded into the convolutions.

It takes uint8 images and returns raw logits, both channels-last. Inside, channels come first.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from utils.boxes import Array
from yolov3.models import graph
from yolov3.models.graph import NO_MARGIN, Activation, Graph

_OPSET, _IR_VERSION = 18, 8


class Nodes:
    """ONNX nodes and their constants, named from a prefix."""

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


def to_onnx(network: Graph, half_kernels: bool = False) -> onnx.ModelProto:
    """The network with a free batch size, height and width."""
    nodes = Nodes()
    tensors: dict[str, str] = {}
    for layer in network.layers:
        x = _write(nodes, layer, [tensors[name] for name in layer.inputs], half_kernels)
        tensors[layer.name] = _activate(nodes, x, layer.activation) if layer.activation else x

    outputs = []
    for index, name in enumerate(network.outputs):
        head = nodes.add("Transpose", tensors[name], output=f"head_{index}", perm=[0, 2, 3, 1])
        outputs.append(_declare(head, TensorProto.FLOAT, network.channels[name]))
    inputs = [_declare("images", TensorProto.UINT8, 3)]
    body = helper.make_graph(nodes.nodes, "yolov3", inputs, outputs, nodes.constants)
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(body, opset_imports=opsets, ir_version=_IR_VERSION)


def _declare(name: str, kind: int, channels: int) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["batch", f"{name}_height", f"{name}_width", channels]
    return helper.make_tensor_value_info(name, kind, shape)


def _write(nodes: Nodes, layer: graph.Layer, inputs: Sequence[str], half_kernels: bool) -> str:
    add = nodes.add
    match layer:
        case graph.Input():
            pixels = add("Cast", "images", to=TensorProto.FLOAT)
            pixels = add("Transpose", pixels, perm=[0, 3, 1, 2])
            return add("Mul", pixels, np.array(1 / 255, np.float32))
        case graph.Convolution():
            return _convolution(nodes, layer, inputs[0], half_kernels)
        case graph.BatchNorm(norm=norm):
            return _rescale(nodes, inputs[0], norm.scale, norm.beta - norm.mean * norm.scale)
        case graph.Rescale(scale=scale, offset=offset):
            return _rescale(nodes, inputs[0], scale, offset)
        case graph.Add():
            return reduce(partial(add, "Add"), inputs)
        case graph.Multiply():
            return reduce(partial(add, "Mul"), inputs[::-1])  # OpenCV 4 wants the larger map first
        case graph.Concatenate():
            return add("Concat", *inputs, axis=1)
        case graph.Pool():
            kind = "MaxPool" if layer.kind == "max" else "AveragePool"
            return add(kind, *inputs, kernel_shape=[layer.size] * 2, **_sliding(layer))
        case graph.GlobalAveragePool():
            return add("GlobalAveragePool", *inputs)
        case graph.Upsample(factor=factor):
            scales = np.array([1, 1, factor, factor], np.float32)
            nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            # The default mode, but OpenCV needs it spelled out.
            return add("Resize", *inputs, "", scales, mode="nearest", **nearest)
        case graph.Pad(margins=margins):
            return add("Pad", *inputs, _channels_first(*margins).ravel())
        case graph.Crop(margins=margins):
            starts, ends = _channels_first(*margins)
            return add("Slice", *inputs, starts, np.where(ends, -ends, np.iinfo(np.int64).max))
    return inputs[0]


def _convolution(nodes: Nodes, layer: graph.Convolution, x: str, half: bool) -> str:
    kernel, bias = layer.folded()
    kernel = kernel.transpose(3, 2, 0, 1)
    stored = nodes.add("Cast", kernel.astype(np.float16), to=TensorProto.FLOAT) if half else kernel
    settings = {"dilations": [layer.dilation] * 2, "group": layer.groups, **_sliding(layer)}
    return nodes.add("Conv", x, stored, bias, **settings)


def _activate(nodes: Nodes, x: str, activation: Activation) -> str:
    function, parameter = activation
    match function:
        case "leaky_relu":
            return nodes.add("LeakyRelu", x, alpha=parameter)
        case "relu" if parameter is not None:
            return nodes.add("Clip", x, np.array(0, np.float32), np.array(parameter, np.float32))
        case "silu" | "hard_silu":
            gate = Activation(function.replace("silu", "sigmoid"))
            return nodes.add("Mul", x, _activate(nodes, x, gate))
        case "hard_sigmoid":
            return nodes.add("HardSigmoid", x, alpha=1 / 6, beta=0.5)
        case "softmax":
            return nodes.add("Softmax", x, axis=1)
    return nodes.add(function.capitalize(), x)


def _rescale(nodes: Nodes, x: str, *values: float | list[float] | Array) -> str:
    scale, offset = (np.array(each, np.float32).reshape(-1, 1, 1) for each in values)
    return nodes.add("Add", nodes.add("Mul", x, scale), offset)


def _sliding(layer: graph.Convolution | graph.Pool) -> dict[str, Any]:
    strides = {"strides": [layer.stride] * 2}
    if layer.padding == "same":
        return {**strides, "auto_pad": "SAME_UPPER"}
    return {**strides, "pads": np.transpose(layer.padding).ravel().tolist()}


def _channels_first(rows: graph.Margin, columns: graph.Margin, channels: graph.Margin) -> Array:
    """The amounts before, and those after, each of the four axes: (2, 4)."""
    return np.array([NO_MARGIN, channels, rows, columns], np.int64).T
