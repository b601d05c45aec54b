"""Someone else's ONNX file: its nodes, and the values that parts of it compute."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from utils.boxes import Array, Size
from yolov3.models.backbone import in_order
from yolov3.models.formats.onnx_session import cpu_session
from yolov3.support.errors import UserError
from yolov3.support.options import MAX_SIDE

_PROBE_SIDE, _MAX_BATCH = 128, 64


class OnnxFile:
    """A graph with one input, for float32 images with their channels first."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._model = onnx.load(path, format="protobuf")
        except Exception as error:  # protobuf's errors share no class with onnx's own
            raise self.damaged(error) from error
        graph = self._model.graph
        self._constants = {each.name: each for each in graph.initializer}
        self.nodes = {name: node for node in graph.node for name in node.output}
        """The node that computes each tensor, by the tensor's name."""
        self.outputs = [each.name for each in graph.output]
        self._inputs = [each for each in graph.input if each.name not in self._constants]
        if not self.nodes or not self._inputs:
            raise self.damaged("it holds no network")
        self.image = self._inputs[0].name

    @property
    def digest(self) -> str:
        """A hash of the network, with the weights that it keeps in other files."""
        return hashlib.sha256(self._model.SerializeToString()).hexdigest()

    @property
    def size(self) -> Size | None:
        """The input's width and height, or None if they are free."""
        *_, height, width = self._input_shape()
        return (width, height) if width and height else None

    def probe(self) -> Array:
        """An input in which every value is its own index, so that it can be followed."""
        batch, channels, height, width = self._input_shape()
        shape = channels, height or _PROBE_SIDE, width or _PROBE_SIDE
        image = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        return np.stack([image] * (batch or 1))

    def constant(self, name: str) -> Array:
        """The value of a tensor that does not depend on the image."""
        stored = self._constants.get(name)
        return self.compute([name], {})[0] if stored is None else numpy_helper.to_array(stored)

    def operations(self, ends: Sequence[str], known: Sequence[str] = ()) -> list[onnx.NodeProto]:
        """The nodes that compute some tensors from those that are known, in order."""
        inputs = dict.fromkeys([*self._constants, self.image, ""], ()) | {
            name: () if name in known else tuple(node.input) for name, node in self.nodes.items()
        }
        unknown = self.nodes.keys() - known
        needed = [self.nodes[name] for name in in_order(inputs, ends) if name in unknown]
        return list({node.output[0]: node for node in needed}.values())

    def compute(self, ends: Sequence[str], known: Mapping[str, Array]) -> list[Array]:
        """Run the part of the graph that leads to some tensors, from `known` or from `probe`."""
        feeds = {self.image: self.probe(), **known}
        nodes = self.operations(ends, list(known))
        used = {name for node in nodes for name in node.input}
        part = helper.make_graph(
            nodes,
            "part",
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in feeds],
            [helper.make_empty_tensor_value_info(name) for name in ends],
            [value for name, value in self._constants.items() if name in used],
        )
        opsets, version = self._model.opset_import, max(self._model.ir_version, 4)
        model = helper.make_model(part, opset_imports=opsets, ir_version=version)
        try:
            return list(cpu_session(model.SerializeToString()).run(None, feeds))
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise self.damaged(error) from error

    def damaged(self, cause: object) -> UserError:
        """The error for a file that no program could run."""
        cause = str(cause).partition("\n")[0][:200]
        return UserError(f"{self.path} is damaged or cut short ({cause}). Copy it again.")

    def _input_shape(self) -> list[int]:
        """Batch, channels, height and width, with 0 for those that are free."""
        tensor = self._inputs[0].type.tensor_type
        shape = [max(each.dim_value, 0) for each in tensor.shape.dim]
        is_float = tensor.elem_type == onnx.TensorProto.FLOAT
        if len(self._inputs) > 1 or not is_float or len(shape) != 4 or shape[1] != 3:
            given = ", ".join(helper.printable_value_info(each) for each in self._inputs)
            raise UserError(
                f"{self.path} takes {given}. A YOLOX file must take one float32 input, of the shape"
                " (batch, 3, height, width). Export it again with YOLOX's tools/export_onnx.py."
            )
        if shape[0] > _MAX_BATCH or max(shape) > MAX_SIDE:
            raise UserError(
                f"{self.path} takes inputs of the shape {shape}. The limits are {_MAX_BATCH} images"
                f" and {MAX_SIDE} pixels a side. Export it again for a smaller input."
            )
        return shape


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """A node's settings, by name."""
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}
