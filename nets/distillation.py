"""The loss that pulls a network's outputs toward those of a teacher with the same heads."""

from collections.abc import Sequence

from keras import ops

from nets.blocks import Tensor
from nets.decode import decode_boxes, split_anchors
from nets.iou import paired_iou
from nets.loss import LOSS_NAMES, Losses
from utils.heads import CLASSES, OBJECTNESS, Head


def distillation_loss(
    outputs: Sequence[Tensor], teacher: Sequence[Tensor], heads: Sequence[Head]
) -> Losses:
    """The losses by name, each with a value for every image, (batch,).

    They are 0 where the two agree. A slot's box and classes count by the teacher's objectness.
    """
    totals: Losses = dict.fromkeys(LOSS_NAMES, 0)
    for own, taught, head in zip(outputs, teacher, heads, strict=True):
        own, taught = split_anchors(own, head), split_anchors(taught, head)
        weights, divergence = ops.sigmoid(taught[..., OBJECTNESS]), _divergence(own, taught)
        _, generalised_iou = paired_iou(decode_boxes(own, head), decode_boxes(taught, head))
        losses = {
            "box": weights * (1 - generalised_iou),
            "object": weights * divergence[..., OBJECTNESS],
            "no_object": (1 - weights) * divergence[..., OBJECTNESS],
            "class": weights * ops.sum(divergence[..., CLASSES], axis=-1),
        }
        for name, loss in losses.items():
            totals[name] += ops.sum(loss, axis=(1, 2, 3))
    return totals


def _divergence(logits: Tensor, target: Tensor) -> Tensor:
    """Kullback-Leibler's, between the two sigmoids."""
    return ops.softplus(logits) - ops.softplus(target) - ops.sigmoid(target) * (logits - target)
