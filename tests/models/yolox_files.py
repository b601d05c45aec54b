"""Seeded networks, and YOLOX files spelled as its makers' exporter spells them."""

from pathlib import Path

import keras
import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from tests.helpers import blotches
from yolov3.models import graph
from yolov3.models.formats.keras_graph import from_keras
from yolov3.models.formats.onnx_writer import Nodes

STRIDES = 8, 16, 32


def seeded(build, classes):
    """The graph of a random network whose batch norms are set, so that the image shows through."""
    keras.utils.set_random_seed(0)
    network, rng = build(classes), np.random.default_rng(0)
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(rng.uniform(0.3, 0.6, layer.gamma.shape))
            layer.beta.assign(rng.uniform(0, 1, layer.gamma.shape))
    network(np.stack([blotches((96, 96), seed) for seed in range(8)]) / 255, training=True)
    return from_keras(network)


def write_yolox(network, path, side=64, opset=11, decode=False, free=False):
    """`network` is the graph of a `nets.yolox`. Its centre logits are taken as YOLOX's own."""
    nodes, tensors, layers = Nodes(), {}, {layer.name: layer for layer in network.layers}
    add = nodes.add

    def part(x, axis, start, end=2**31, step=1):
        return add("Slice", x, *(np.array([each]) for each in (start, end, axis, step)))

    def conv(x, kernel, bias, stride=1, pad=0, group=1):
        settings = {"strides": [stride] * 2, "pads": [pad] * 4, "group": group}
        return add("Conv", x, kernel.transpose(3, 2, 0, 1).astype("f"), bias, **settings)

    def convolution(layer, x):
        (kernel, bias), stride, pad = layer.folded(), layer.stride, layer.padding[0][0]
        if x == "images":
            kernel = kernel[:, :, ::-1] / 255
        if len(kernel) == 6:
            corners = (0, 0), (1, 0), (0, 1), (1, 1)
            parts = [part(part(x, 2, row, step=2), 3, column, step=2) for row, column in corners]
            kernel = np.concatenate([kernel[row::2, column::2] for row, column in corners], axis=2)
            x, stride, pad = add("Concat", *parts, axis=1), 1, 1
        x = conv(x, kernel, bias, stride, pad, layer.groups)
        if layer.activation.function == "silu":
            return add("Mul", x, add("Sigmoid", x))
        return add("LeakyRelu", x, alpha=0.1)

    def head(layer):
        for_boxes, for_classes = (tensors[name] for name in layers[layer.inputs[0]].inputs)
        boxes, classes = np.split(layer.kernel, 2, axis=2)
        box = conv(for_boxes, boxes[..., :4], layer.bias[:4])
        objectness = add("Sigmoid", conv(for_boxes, boxes[..., 4:5], layer.bias[4:5]))
        scores = add("Sigmoid", conv(for_classes, classes[..., 5:], layer.bias[5:]))
        joined = add("Concat", box, objectness, scores, axis=1)
        return add("Reshape", joined, np.array([0, 0, -1]))

    for layer in network.layers:
        inputs = [tensors[name] for name in layer.inputs]
        match layer:
            case graph.Input():
                x = "images"
            case graph.Convolution():
                x = head(layer) if layer.name in network.outputs else convolution(layer, *inputs)
            case graph.Pool(size=size):
                x = add("MaxPool", *inputs, kernel_shape=[size] * 2, pads=[size // 2] * 4)
            case graph.Upsample():
                region = [] if opset == 10 else [np.zeros(0, "f")]
                x = add("Resize", *inputs, *region, np.array([1, 1, 2, 2], "f"), mode="nearest")
            case graph.Add():
                x = add("Add", *inputs)
            case _:
                x = add("Concat", *inputs, axis=1)
        tensors[layer.name] = x

    x = add("Transpose", add("Concat", *map(tensors.get, network.outputs), axis=2), perm=[0, 2, 1])
    if decode:
        cells, strides = grid(side)
        centres = add("Mul", add("Add", part(x, 2, 0, 2), cells), strides)
        sizes = add("Mul", add("Exp", part(x, 2, 2, 4)), strides)
        x = add("Concat", centres, sizes, part(x, 2, 4), axis=2)
    add("Identity", x, output="output")
    shape = ["batch", 3, "height", "width"] if free else [1, 3, side, side]
    inputs = [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)]
    body = helper.make_graph(nodes.nodes, "yolox", inputs, outputs, nodes.constants)
    opsets = [helper.make_opsetid("", opset)]
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(body, opset_imports=opsets, ir_version=8), path)
    return Path(path)


def grid(side):
    """Each row's cell (N, 2) and stride (N, 1), in the order of YOLOX's output."""
    rows = [(x, y, s) for s in STRIDES for y in range(side // s) for x in range(side // s)]
    return np.split(np.array(rows, "f"), [2], axis=1)


def run_original(path, image, decoded=False):
    """Every cell's box and scores for a square RGB image, from ONNX Runtime on the file itself."""
    pixels = image[None, :, :, ::-1].transpose(0, 3, 1, 2).astype("f")
    ((rows,),) = onnxruntime.InferenceSession(path).run(None, {"images": pixels})
    centres, sizes = rows[:, :2], rows[:, 2:4]
    if not decoded:
        cells, strides = grid(len(image))
        centres, sizes = (centres + cells) * strides, np.exp(sizes) * strides
    return np.hstack([centres - sizes / 2, centres + sizes / 2]), rows[:, 4:5] * rows[:, 5:]
