"""A faster SiLU for an OpenVINO model that computes in float32.

OpenVINO's own SiLU takes almost a third of YOLOX-Nano's time. This one computes x / (1 + exp(-x))
with exp(-x) as a polynomial that is squared four times. Its error is about 1e-6.
"""

from typing import Any

import numpy as np

from yolov3.support.runtimes import import_library

_SQUARINGS = 4
# For x^5 down to x, with x divided by 16. They were fitted to make the largest error of SiLU least.
_COEFFICIENTS = (-0.00922792980, 0.0422200052, -0.166581511, 0.499975077, -1.00000098)
# From here on exp(-x) is lost in rounding, and the polynomial would no longer follow it.
_LARGEST = 17


def activations(graph: Any) -> list[tuple[Any, Any]]:
    """Each x * sigmoid(x) of a model, as the product's node and x."""
    sigmoids = (node for node in graph.get_ops() if node.get_type_name() == "Sigmoid")
    return [
        (reader.get_node(), sigmoid.input_value(0))
        for sigmoid in sigmoids
        for reader in sigmoid.output(0).get_target_inputs()
        if reader.get_node().get_type_name() == "Multiply"
        and sigmoid.input_value(0) in reader.get_node().input_values()
    ]


def rewrite(graph: Any) -> None:
    """Change a model in place. This is faster only if its input has a fixed shape."""
    ops, one = import_library("openvino.opset13"), np.float32(1)
    powers = np.arange(len(_COEFFICIENTS), 0, -1)
    first, *others = (_COEFFICIENTS / (2.0**_SQUARINGS) ** powers).astype(np.float32)
    for node, x in activations(graph):
        limited = ops.minimum(x, np.float32(_LARGEST))
        terms = ops.multiply(limited, first)
        for coefficient in others:
            terms = ops.multiply(ops.add(terms, coefficient), limited)
        exponential = ops.add(terms, one)
        for _ in range(_SQUARINGS):
            exponential = ops.multiply(exponential, exponential)
        node.output(0).replace(ops.divide(x, ops.add(exponential, one)).output(0))
