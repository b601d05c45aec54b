"""Decoding in `keras.ops`, the twin of `utils.anchors.decode` that gradients can pass through."""

from keras import ops

from nets.blocks import Tensor
from utils.anchors import MAX_LOG_SIZE
from utils.heads import CENTRE, SIZE, Head


def split_anchors(output: Tensor, head: Head) -> Tensor:
    """One head's output as float32 (batch, rows, columns, anchors, 5 + classes)."""
    batch, rows, columns, channels = ops.shape(output)
    shape = (batch, rows, columns, len(head.anchors), channels // len(head.anchors))
    return ops.reshape(ops.cast(output, "float32"), shape)


def decode_boxes(logits: Tensor, head: Head) -> Tensor:
    """From `split_anchors`' logits, boxes in input pixels: (batch, rows, columns, anchors, 4)."""
    _, rows, columns, _, _ = ops.shape(logits)
    cells = ops.stack(ops.meshgrid(ops.arange(columns), ops.arange(rows)), axis=-1)
    offset = head.scale_x_y * ops.sigmoid(logits[..., CENTRE]) - (head.scale_x_y - 1) / 2
    centre = (ops.cast(cells, "float32")[:, :, None] + offset) * head.stride
    anchors = ops.convert_to_tensor(head.anchors, "float32")
    size = ops.exp(ops.minimum(logits[..., SIZE], MAX_LOG_SIZE)) * anchors
    return ops.concatenate([centre - size / 2, centre + size / 2], axis=-1)
