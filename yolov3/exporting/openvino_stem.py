"""Rids an int8 OpenVINO model of its first max pool, which takes a quarter of a pruned tiny's time.

OpenVINO's int8 pool works on 64 channels at a time, however few there are. But a 2x2 pool after a
convolution is the maximum of four convolutions at stride 2, one for each corner of its window. The
bias, the activation and the rounding never decrease, so they may as well come after that.
"""

from functools import reduce
from itertools import product
from typing import Any

from yolov3.models.graph import Activation, Convolution, Graph, Pool
from yolov3.support.runtimes import import_library


def has_pooled_stem(network: Graph) -> bool:
    """Whether a network begins as tiny does: a 3x3 convolution, which only a 2x2 max pool reads."""
    match network.layers[1:3]:
        case (
            Convolution(
                stride=1,
                dilation=1,
                groups=1,
                padding=((1, 1), (1, 1)),
                activation=Activation("leaky_relu", float(slope)),
            ) as first,
            Pool(kind="max", size=2, stride=2, padding=((0, _), (0, _))) as pool,
        ):
            readers = [layer for layer in network.layers if first.name in layer.inputs]
            return first.kernel.shape[:2] == (3, 3) and slope >= 0 and readers == [pool]
    return False


def replace_stem_pool(graph: Any) -> None:
    """Change a model of such a network in place."""
    ops = import_library("openvino.opset13")
    convolution, pool = (
        next(node for node in graph.get_ordered_ops() if node.get_type_name() == kind)
        for kind in ("Convolution", "MaxPool")
    )
    x, kernel = convolution.input_values()
    corners = [
        ops.convolution(x, kernel, (2, 2), (1 - row, 1 - column), (row, column), (1, 1))
        for row, column in product((0, 1), repeat=2)
    ]
    convolution.output(0).replace(reduce(ops.maximum, corners).output(0))
    pool.output(0).replace(pool.input_value(0))
    graph.validate_nodes_and_infer_types()
