"""Wide 3x3 convolutions by Winograd's method (Lavin and Gray, 2016), in an OpenVINO model.

A tile of the input and the kernel are transformed so that their product, element by element, holds
a tile of the output. That takes up to four times fewer multiplications, and as many times more
weights. It is exact except for rounding, which is small enough only in float32.
"""

from typing import Any, NamedTuple

import numpy as np

from utils.boxes import Array
from yolov3.support.runtimes import import_library

# With fewer, moving the tiles costs more than the products save.
_MIN_CHANNELS = 128
# On a smaller map, a large tile's weights take longer to read than to use.
_MIN_CELLS_FOR_LARGE_TILES = 256


class _Transforms(NamedTuple):
    """Along one axis."""

    input: Array
    kernel: Array
    output: Array

    @classmethod
    def at(cls, *points: float) -> "_Transforms":
        """Toom-Cook's: polynomials are multiplied by their values at some points and infinity."""

        def values(terms: int) -> Array:
            return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

        side = len(points) + 1
        return cls(np.linalg.inv(values(side)).T, values(3), values(side - 2).T)


_SMALL_TILES, _LARGE_TILES = _Transforms.at(0, 1, -1), _Transforms.at(0, 1, -1, 2, -0.5)


def wide_convolutions(graph: Any) -> list[Any]:
    """The convolutions that `rewrite` changes."""
    plain = dict.fromkeys(("strides", "dilations", "pads_begin", "pads_end"), [1, 1])  # noqa: RUF024
    return [
        node
        for node in graph.get_ops()
        if node.get_type_name() == "Convolution"
        and plain.items() <= node.get_attributes().items()
        and _is_wide(node.input_value(1).get_node())
    ]


def _is_wide(kernel: Any) -> bool:
    if kernel.get_type_name() != "Constant":  # a quantised or half-precision kernel is computed
        return False
    return bool(kernel.data.shape[2:] == (3, 3) and kernel.data.shape[1] >= _MIN_CHANNELS)


def rewrite(graph: Any) -> None:
    """Change a model, which takes one image of a fixed shape, in place."""
    for node in wide_convolutions(graph):
        result = _convolve(node.input_value(0), node.input_value(1).get_node().data)
        node.output(0).replace(result.output(0))


def _convolve(x: Any, kernel: Array) -> Any:
    """A map (1, channels, height, width) and a kernel (filters, channels, 3, 3)."""
    ops = import_library("openvino.opset13")
    (filters, channels, _, _), (_, _, height, width) = kernel.shape, x.get_shape()
    transforms = _LARGE_TILES if height * width >= _MIN_CELLS_FOR_LARGE_TILES else _SMALL_TILES
    to_input, to_kernel, to_output = (np.kron(m, m).astype(np.float32) for m in transforms)
    stride, side = transforms.output.shape
    rows, columns = -(-height // stride), -(-width // stride)

    def product(first: Any, second: Any, *shape: int) -> Any:
        return ops.matmul(first, ops.reshape(second, shape, False), False, False)

    after = [0, rows * stride - height + 1, columns * stride - width + 1, 0]
    pixels = ops.pad(ops.transpose(x, [0, 2, 3, 1]), [0, 1, 1, 0], after, "constant")
    down, across, row, column = np.indices((side, side, rows, columns))
    in_tiles = (row * stride + down) * (columns * stride + 2) + column * stride + across
    tiles = ops.gather(ops.reshape(pixels, [-1, channels], False), in_tiles.ravel(), 0)

    tiles = ops.reshape(product(to_input, tiles, side**2, -1), [side**2, -1, channels], False)
    weights = to_kernel @ kernel.transpose(2, 3, 1, 0).reshape(9, -1)
    weights = ops.constant(weights.reshape(-1, channels, filters), shared_memory=True)
    tiles = ops.matmul(tiles, weights, False, False)
    tiles = product(to_output, tiles, side**2, -1)

    (row, column), (down, across) = np.divmod(np.indices((1, height, width))[1:], stride)
    in_map = ((down * stride + across) * rows + row) * columns + column
    pixels = ops.gather(ops.reshape(tiles, [-1, filters], False), in_map, 0)
    return ops.transpose(pixels, [0, 3, 1, 2])
