"""The loss that pulls a network's outputs toward those of a teacher with the same heads."""

from collections.abc import Sequence

from keras import ops

from nets.blocks import Tensor
from nets.decode import decode_boxes, split_anchors
from nets.iou import paired_iou
from utils.anchors import Head


def distillation_loss(
    outputs: Sequence[Tensor], teacher: Sequence[Tensor], heads: Sequence[Head]
) -> Tensor:
    """Each image's losses, (batch, 4), in the order of `nets.loss.LOSS_NAMES`.

    They are 0 where the two agree. A slot's box and classes count by the teacher's objectness.
    """
    total = 0
    for own, taught, head in zip(outputs, teacher, heads, strict=True):
        own, taught = split_anchors(own, head), split_anchors(taught, head)
        weights, divergence = (
            ops.sigmoid(taught[..., 4]),
            _divergence(own[..., 4:], taught[..., 4:]),
        )
        _, generalised_iou = paired_iou(decode_boxes(own, head), decode_boxes(taught, head))
        losses = [
            weights * (1 - generalised_iou),
            weights * divergence[..., 0],
            (1 - weights) * divergence[..., 0],
            weights * ops.sum(divergence[..., 1:], axis=-1),
        ]
        total += ops.sum(ops.stack(losses, axis=-1), axis=(1, 2, 3))
    return total


def _divergence(logits: Tensor, target: Tensor) -> Tensor:
    """Kullback-Leibler's, between the two sigmoids."""
    return ops.softplus(logits) - ops.softplus(target) - ops.sigmoid(target) * (logits - target)
