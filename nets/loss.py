"""The YOLOv3 loss, in four parts."""

from collections.abc import Sequence

from keras import ops

from nets.blocks import Tensor
from nets.decode import decode_boxes, split_anchors
from utils.anchors import BACKGROUND, Head

LOSS_NAMES = ("box", "object", "no_object", "class")

_TINY = 1e-7


def yolo_loss(
    outputs: Sequence[Tensor],
    targets: Sequence[Tensor],
    truth: Tensor,
    heads: Sequence[Head],
    ignore_iou: float,
) -> Tensor:
    """Each image's unweighted losses, (batch, 4), in the order of `LOSS_NAMES`.

    `targets` come from `utils.anchors.encode`. `truth` (batch, N, 5) holds every labelled box and
    whether it is a crowd, padded with zeros. A negative that overlaps one of these by more than
    `ignore_iou` is ignored, unless its objectness exceeds that overlap.
    """
    return sum(
        _head_loss(split_anchors(output, head), target, truth, head, ignore_iou)
        for output, target, head in zip(outputs, targets, heads, strict=True)
    )


def _head_loss(
    logits: Tensor, target: Tensor, truth: Tensor, head: Head, ignore_iou: float
) -> Tensor:
    boxes = decode_boxes(logits, head)
    objectness, class_logits = logits[..., 4], logits[..., 5:]
    positive = target[..., 4] != BACKGROUND
    overlap = ops.stop_gradient(_best_overlap(ops.stop_gradient(boxes), truth))
    negative_target = ops.where(overlap > ignore_iou, overlap, 0)
    negative = ops.logical_not(positive) & (ops.sigmoid(objectness) > negative_target)

    iou, generalised_iou = _paired_iou(boxes, target[..., :4])
    classes = ops.one_hot(ops.cast(target[..., 4], "int32"), class_logits.shape[-1])
    # Objectness learns the box's IoU, so that the tightest box wins in NMS.
    losses = [
        ops.where(positive, 1 - generalised_iou, 0),
        ops.where(positive, _cross_entropy(ops.stop_gradient(iou), objectness), 0),
        ops.where(negative, _cross_entropy(negative_target, objectness), 0),
        ops.where(positive, ops.sum(_cross_entropy(classes, class_logits), axis=-1), 0),
    ]
    return ops.sum(ops.stack(losses, axis=-1), axis=(1, 2, 3))


def _cross_entropy(target: Tensor, logits: Tensor) -> Tensor:
    return ops.softplus(logits) - target * logits


def _best_overlap(boxes: Tensor, truth: Tensor) -> Tensor:
    """Each slot's best IoU with a true box; with a crowd, the share of it that lies inside."""
    x1, y1, x2, y2 = ops.unstack(boxes, 4, axis=-1)
    areas, truth = _area(boxes), ops.transpose(truth, (1, 2, 0))[..., None, None, None]

    # A true box at a time: all pairs at once take gigabytes in a crowded image.
    def with_box(index: Tensor, best: Tensor) -> Tensor:
        left, top, right, bottom, crowd = ops.unstack(truth[index], 5)
        width = ops.relu(ops.minimum(x2, right) - ops.maximum(x1, left))
        shared = width * ops.relu(ops.minimum(y2, bottom) - ops.maximum(y1, top))
        union = areas + (1 - crowd) * ((right - left) * (bottom - top) - shared)
        return ops.maximum(best, shared / (union + _TINY))

    return ops.fori_loop(0, ops.shape(truth)[0], with_box, ops.zeros_like(areas))


def _paired_iou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and generalised IoU, which has a slope even for boxes that do not touch."""
    shared = _intersection(first, second)
    union = _area(first) + _area(second) - shared + _TINY
    span = ops.maximum(first[..., 2:], second[..., 2:]) - ops.minimum(
        first[..., :2], second[..., :2]
    )
    hull = span[..., 0] * span[..., 1] + _TINY
    return shared / union, shared / union - (hull - union) / hull


def _intersection(first: Tensor, second: Tensor) -> Tensor:
    width = ops.minimum(first[..., 2], second[..., 2]) - ops.maximum(first[..., 0], second[..., 0])
    height = ops.minimum(first[..., 3], second[..., 3]) - ops.maximum(first[..., 1], second[..., 1])
    return ops.relu(width) * ops.relu(height)


def _area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
