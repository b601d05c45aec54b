"""Turns an ONNX export of YOLOX into a graph with our kind of head.

Exporters spell the first and last few operations in many ways. So those are run and checked by
their results, and only the layers between them are read node by node.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from utils.boxes import Array
from utils.heads import CENTRE, SIZE, branch_mask
from yolov3.models import graph
from yolov3.models.backbone import in_order
from yolov3.models.formats.onnx_file import OnnxFile, attributes
from yolov3.models.graph import Activation, Builder, Graph
from yolov3.models.yolox import SCALE_X_Y
from yolov3.support.errors import UserError

# The length of a first filter is about 0.13 for pixels from 0 to 255, and 7 for normalised ones.
_MAX_FIRST_FILTER = 1.0


class _Predictors(NamedTuple):
    """The three last convolutions of a YOLOX head."""

    box: NodeProto
    objectness: NodeProto
    classes: NodeProto


def from_onnx(file: OnnxFile) -> Graph:
    """The graph of a YOLOX export. It takes RGB from 0 to 1, and has one output a head."""
    try:
        heads = _find_heads(file)
        reader = _Reader(file, heads)
        network = Graph.of(reader.layers, [reader.names[name] for name in heads])
        _check_first_kernel(file, network)
        _check_ending(file, dict(zip(heads, network.outputs, strict=True)), network)
    except (LookupError, ValueError, TypeError) as error:
        raise file.damaged(repr(error)) from error
    return network


def _find_heads(file: OnnxFile) -> dict[str, _Predictors]:
    """By the tensor that joins a head's box, objectness and classes, in the outputs' order."""

    def source(name: str, *kinds: str) -> NodeProto | None:
        """The last of a chain of nodes of these kinds, followed backwards from a tensor."""
        for kind in kinds:
            if (node := file.nodes.get(name)) is None or node.op_type != kind:
                return None
            name = node.input[0]
        return node

    heads = {}
    for node in file.operations(file.outputs):
        if node.op_type == "Concat" and len(node.input) == 3:
            box = source(node.input[0], "Conv")
            objectness, classes = (source(each, "Sigmoid", "Conv") for each in node.input[1:])
            if box and objectness and classes and box.input[0] == objectness.input[0]:
                heads[node.output[0]] = _Predictors(box, objectness, classes)
    if not heads:
        raise UserError(
            f"{file.path} has no YOLOX head, and 'yolov3 export' did not write it. Those are the"
            " two kinds of ONNX file that can be read. Name the model that it was made from."
        )
    return heads


class _Reader(Builder):
    """Adds each node's layer, depth first. That is the order in which `nets.yolox` builds them."""

    def __init__(self, file: OnnxFile, heads: dict[str, _Predictors]) -> None:
        super().__init__()
        self._file, self._heads = file, heads
        self.names: dict[str, str] = {}
        """The layer that gives each tensor."""
        self._first = next(n for n in file.operations(list(heads)) if n.op_type == "Conv")
        maps = {name: self._maps_read_by(node) for name, node in file.nodes.items()}
        for name in in_order(maps, list(heads)):
            self.names[name] = self._read(file.nodes[name], [self.names[x] for x in maps[name]])

    def _maps_read_by(self, node: NodeProto) -> Sequence[str]:
        """A node's inputs, less its weights and settings."""
        if head := self._heads.get(node.output[0]):
            return head.box.input[0], head.classes.input[0]
        if node is self._first:
            return ()
        if node.op_type in ("Add", "Concat") and all(x in self._file.nodes for x in node.input):
            return node.input
        return [x for x in self._silu_input(node) or node.input[:1] if x in self._file.nodes]

    def _silu_input(self, node: NodeProto) -> list[str]:
        """`[x]` if a node computes `x * sigmoid(x)`, else nothing."""
        gates = [self._file.nodes.get(name) for name in node.input if node.op_type == "Mul"]
        gated = [gate.input[0] for gate in gates if gate and gate.op_type == "Sigmoid"]
        return [name for name in gated if name in node.input]

    def _read(self, node: NodeProto, inputs: list[str]) -> str:
        """Add the layers for a node, and name the last."""
        if head := self._heads.get(node.output[0]):
            return self._head(head, inputs)
        if node is self._first:
            return self._stem(node)
        settings = attributes(node)
        match node.op_type:
            case _ if not inputs:
                pass
            case "Conv":
                return self.add("conv", graph.Convolution, inputs, **self._convolution(node))
            case "BatchNormalization" if not settings.get("training_mode"):
                values = [*map(self._weights, node.input[1:]), settings.get("epsilon", 1e-5)]
                norm = graph.Normalization._make(values)
                return self.add("norm", graph.BatchNorm, inputs, norm=norm)
            case "Mul" if self._silu_input(node):
                return self.add("silu", graph.Identity, inputs, Activation("silu"))
            case "Relu":
                return self.add("relu", graph.Identity, inputs, Activation("relu"))
            case "LeakyRelu":
                slope = round(settings.get("alpha", 0.01), 6)  # the file's 0.1 is a float32
                return self.add("leaky", graph.Identity, inputs, Activation("leaky_relu", slope))
            case "Identity":
                return inputs[0]
            case "Add" if len(inputs) == 2:
                return self.add("add", graph.Add, inputs)
            case "Concat" if settings["axis"] in (1, -3) and len(inputs) == len(node.input):
                return self.add("concatenate", graph.Concatenate, inputs)
            case "MaxPool":
                size = settings["kernel_shape"][0]
                window = self._window(node, settings["kernel_shape"])
                if window["stride"] == 1 and window["padding"][0][0] * 2 == size - 1:
                    return self.add("pool", graph.Pool, inputs, kind="max", size=size, **window)
            case "Resize" | "Upsample":
                factor = self._upsampling_factor(node, inputs[0])
                return self.add("upsample", graph.Upsample, inputs, factor=factor)
        raise self._unsupported(node)

    def _stem(self, node: NodeProto) -> str:
        """One convolution on RGB from 0 to 1, for space-to-depth and one on BGR from 0 to 255."""
        image = self._file.probe()[0]
        (seen,) = self._file.compute(node.input[:1], {})[0][:1]
        block = image.shape[1] // seen.shape[1]
        # Each channel's first value tells which colour it holds, and which pixel of a block.
        firsts = seen[:, 0, 0].astype(int).clip(0, image.size - 1)
        origins = list(zip(*np.unravel_index(firsts, image.shape), strict=True))
        if not all(
            np.array_equal(channel, image[colour, row::block, column::block])
            for channel, (colour, row, column) in zip(seen, origins, strict=True)
        ):
            raise UserError(
                f"{self._file.path} changes its image before the first convolution, with"
                f" {_kinds(self._file.operations(node.input[:1]))}. Export it without that step."
            )
        fields = self._convolution(node)
        if fields["groups"] > 1:
            raise self._unsupported(node)
        size, _, _, filters = fields["kernel"].shape
        kernel = np.zeros((size * block, size * block, 3, filters), np.float32)
        for index, (colour, row, column) in enumerate(origins):
            kernel[row::block, column::block, 2 - colour] += 255 * fields["kernel"][:, :, index]
        margin = (fields["padding"][0][0] * block,) * 2
        fields |= {"kernel": kernel, "stride": fields["stride"] * block, "padding": (margin,) * 2}
        return self.add("conv", graph.Convolution, [self.images], **fields)

    def _head(self, head: _Predictors, branches: list[str]) -> str:
        """One convolution over both branches, in place of the three."""
        parts = [self._convolution(node) for node in head]
        for node, part, filters in zip(head, parts, (4, 1, None), strict=True):
            size, _, _, found = part["kernel"].shape
            if max(size, part["stride"], part["groups"]) > 1 or filters not in (found, None):
                raise self._unsupported(node)
        box, objectness, classes = (part["kernel"][0, 0] for part in parts)
        mask = branch_mask(len(box), *classes.shape)
        kernel = np.zeros(mask.shape, np.float32)
        kernel[mask] = np.append(np.hstack([box, objectness]), classes)
        bias = np.concatenate([part["bias"] for part in parts])
        # YOLOX's centre is its raw output. Near 0, our sigmoid is the line 0.5 + x / 4.
        bias[CENTRE] = (bias[CENTRE] - 0.5) * 4 / SCALE_X_Y
        kernel[:, CENTRE] *= 4 / SCALE_X_Y
        both = self.add("concatenate", graph.Concatenate, branches)
        fields = parts[0] | {"kernel": kernel[None, None], "bias": bias}
        return self.add("conv", graph.Convolution, [both], **fields)

    def _convolution(self, node: NodeProto) -> dict[str, Any]:
        kernel, *bias = (self._weights(name) for name in node.input[1:] if name)
        return {
            "kernel": kernel.transpose(2, 3, 1, 0),
            "bias": bias[0] if bias else np.zeros(len(kernel), np.float32),
            "norm": None,
            "groups": attributes(node).get("group", 1),
            "dilation": 1,
            **self._window(node, kernel.shape[2:]),
        }

    def _window(self, node: NodeProto, size: Sequence[int]) -> dict[str, Any]:
        """The stride and padding of a square window that treats all sides alike."""
        settings = attributes(node)
        strides, pads = settings.get("strides", [1]), settings.get("pads", [0])
        is_even = len(size) == 2 and all(len(set(each)) == 1 for each in (size, strides, pads))
        is_dilated = max(settings.get("dilations", [1])) > 1
        if not is_even or is_dilated or settings.get("auto_pad", b"").startswith(b"SAME"):
            raise self._unsupported(node)
        return {"stride": strides[0], "padding": ((pads[0], pads[0]),) * 2}

    def _upsampling_factor(self, node: NodeProto, layer: str) -> int:
        given = _random_map(self._file, Graph(tuple(self.layers), ()), layer)
        (result,) = self._file.compute(node.output, {node.input[0]: given})
        factor = result.shape[2] // given.shape[2]
        if not np.array_equal(result, given.repeat(factor, axis=2).repeat(factor, axis=3)):
            raise self._unsupported(node)
        return int(factor)

    def _weights(self, name: str) -> Array:
        values = self._file.constant(name)
        if not np.isfinite(values).all():
            raise self._file.damaged(f"the weights '{name}' are not finite")
        return values.astype(np.float32)

    def _unsupported(self, node: NodeProto) -> UserError:
        return UserError(
            f"{self._file.path} cannot be read: the node '{node.name or node.output[0]}'"
            f" ({node.op_type}) is of a kind, or has settings, that YOLOX does not use. Export the"
            " plain network, in float32."
        )


def _check_first_kernel(file: OnnxFile, network: Graph) -> None:
    """Weights for normalised input lie in the same graph. Only their size tells them apart."""
    kernel, _ = network.convolutions[0].folded()
    squared_lengths = np.sum((kernel / 255) ** 2, axis=(0, 1, 2))
    if np.sqrt(squared_lengths.mean()) > _MAX_FIRST_FILTER:
        raise UserError(
            f"{file.path} expects normalised input, as YOLOX did before August 2021: its first"
            " kernel is too large for pixels from 0 to 255. Use weights from YOLOX 0.1.1 or later."
        )


def _check_ending(file: OnnxFile, outputs: dict[str, str], network: Graph) -> None:
    """Require that what follows the heads only rearranges them, or decodes them as YOLOX does."""
    raw = {tensor: _random_map(file, network, layer) for tensor, layer in outputs.items()}
    strides = [int(network.strides[layer]) for layer in outputs.values()]
    decoded = list(map(_decoded, raw.values(), strides))
    found = _sorted_values(file.compute(file.outputs, raw))
    for expected in map(_sorted_values, (list(raw.values()), decoded)):
        if found.shape == expected.shape and np.allclose(found, expected, atol=1e-3):
            return
    raise UserError(
        f"{file.path} does more after its heads than YOLOX's decoding, with"
        f" {_kinds(file.operations(file.outputs, list(raw)))}. Export it without that step."
    )


def _random_map(file: OnnxFile, network: Graph, layer: str) -> Array:
    """Seeded values in the shape of a layer's output for the probe, with channels first."""
    batch, _, *sides = file.probe().shape
    shape = batch, network.channels[layer], *(side // network.strides[layer] for side in sides)
    return np.random.default_rng(0).random(shape, np.float32)


def _decoded(output: Array, stride: int) -> Array:
    values = np.moveaxis(output, 1, -1).copy()
    cells = np.moveaxis(np.indices(output.shape[2:])[::-1], 0, -1)
    values[..., CENTRE] = (values[..., CENTRE] + cells) * stride
    values[..., SIZE] = np.exp(values[..., SIZE]) * stride
    return values


def _sorted_values(arrays: Sequence[Array]) -> Array:
    return np.sort(np.concatenate([each.ravel() for each in arrays]))


def _kinds(nodes: Sequence[NodeProto]) -> str:
    return ", ".join(sorted({node.op_type for node in nodes} - {"Constant"}))
