"""How many images can go through the whole network at once on a CPU.

A GPU raises an error when it is full, but an operating system just ends the process.
"""

import math

import keras

from utils.boxes import Size
from yolov3.support.resources import usable_memory

_USABLE_SHARE = 0.6
_RUNTIME_BYTES = 2**30
# The weights, their average, gradients and two moments, and the copies made while saving.
_BYTES_PER_WEIGHT = 40
# What the backward pass keeps of a convolution's output, through batch norm and activation.
_BYTES_PER_ACTIVATION = 14


def images_that_fit(network: keras.Model, canvas: Size) -> int:
    """An estimate, of at least two. It goes by total memory, so that every run gets the same."""
    convolutions = [layer.output for layer in network.layers if hasattr(layer, "kernel")]
    shapes = keras.Model(network.input, convolutions).compute_output_shape((1, *canvas[::-1], 3))
    per_image = _BYTES_PER_ACTIVATION * sum(map(math.prod, shapes))
    fixed = _RUNTIME_BYTES + _BYTES_PER_WEIGHT * network.count_params()
    return max(2, int((_USABLE_SHARE * usable_memory() - fixed) / per_image))
