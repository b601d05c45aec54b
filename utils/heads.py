"""A head, and the layout of its output. No other file knows which channel means what.

A head's output has one group of channels for each anchor. Within a group come the box's centre
and size, the objectness, and one logit for each class. Index a group with the names below:

    logits = split_anchors(output, head)
    logits[..., OBJECTNESS], logits[..., CLASSES]
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from utils.boxes import Array

CENTRE = slice(0, 2)
SIZE = slice(2, 4)
BOX = slice(0, 4)
OBJECTNESS = 4
FIRST_CLASS = 5
CLASSES = slice(FIRST_CLASS, None)


@dataclass(frozen=True)
class Head:
    """One output of the network. Anchors are (width, height) in network-input pixels."""

    stride: int
    anchors: tuple[tuple[float, float], ...]
    scale_x_y: float = 1.0
    """How many cells wide the range is in which a slot can put a box's centre."""

    def channels(self, classes: int) -> int:
        """How many channels its output has, for a number of classes."""
        return channel_count(len(self.anchors), classes)


def channel_count(anchors: int, classes: int) -> int:
    """How many channels an output has, for some numbers of anchors and classes."""
    return anchors * (FIRST_CLASS + classes)


def class_count(anchors: int, channels: int) -> int:
    """How many classes an output has, for some numbers of anchors and channels."""
    return channels // anchors - FIRST_CLASS


def split_anchors(values: Array, head: Head) -> Array:
    """Reshape an output, a kernel or a bias from (..., channels) to (..., anchors, group).

    `nets.decode.split_anchors` does the same for a Keras tensor.
    """
    return values.reshape(*values.shape[:-1], len(head.anchors), -1)


def join_anchors(values: Array) -> Array:
    """The inverse of `split_anchors`."""
    return values.reshape(*values.shape[:-2], -1)


def biases(head: Head, objectness: float, classes: Sequence[float]) -> Array:
    """An output layer's bias, (channels,): zero for the box, and the given logits for the rest."""
    group = np.zeros(channel_count(1, len(classes)), np.float32)
    group[OBJECTNESS], group[CLASSES] = objectness, classes
    return np.tile(group, len(head.anchors))


def with_classes(
    values: Array,
    head: Head,
    old_classes: Sequence[int] | Array,
    fresh: Array | float = 0.0,
    *,
    keep_objectness: bool = True,
    centre_scale: float = 1.0,
) -> Array:
    """An output layer's kernel, bias or logits, (..., channels), rearranged for other classes.

    `old_classes` gives, for each class of the result, its index in `values`, or -1 if it is new.
    Channels that are not kept are taken from `fresh`, which broadcasts to the result's shape.
    The centre's channels are multiplied by `centre_scale`. To move a head to another `scale_x_y`
    with about the same centres, pass the old one divided by the new one.
    """
    old = np.asarray(old_classes, int)
    sources = np.append(np.arange(FIRST_CLASS), np.where(old < 0, -1, old + FIRST_CLASS))
    if not keep_objectness:
        sources[OBJECTNESS] = -1
    shape = (*values.shape[:-1], head.channels(len(old)))
    others = split_anchors(np.broadcast_to(np.asarray(fresh, values.dtype), shape), head)
    changed = np.where(sources < 0, others, split_anchors(values, head)[..., sources])
    changed[..., CENTRE] *= centre_scale
    return join_anchors(changed)


def branch_mask(box_inputs: int, class_inputs: int, classes: int) -> Array:
    """Which weights of a YOLOX output kernel may differ from zero, (inputs, channels).

    Its input is a box branch followed by a class branch. The box and the objectness read only the
    first, and the classes only the second.
    """
    mask = np.zeros((box_inputs + class_inputs, channel_count(1, classes)), bool)
    mask[:box_inputs, :FIRST_CLASS] = mask[box_inputs:, CLASSES] = True
    return mask
