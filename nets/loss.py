"""The detection loss: boxes, objectness on positives and on negatives, and classes."""

from collections.abc import Sequence
from typing import TypeAlias

from keras import ops

from nets.assignment import assign, slot_maximum
from nets.blocks import Tensor
from nets.decode import decode_boxes, split_anchors
from nets.iou import area, intersection, paired_iou
from utils.heads import CLASSES, OBJECTNESS, Head

LOSS_NAMES = ("box", "object", "no_object", "class")
Losses: TypeAlias = dict[str, Tensor]
"""A tensor for each of `LOSS_NAMES`."""


def yolo_loss(
    outputs: Sequence[Tensor],
    truth: Tensor,
    ignored: Tensor,
    heads: Sequence[Head],
    *,
    top_k: int,
    iou_power: float,
    ignore_iou: float,
    labelled: Tensor | None = None,
) -> Losses:
    """The unweighted losses by name, each with a value for every image, (batch,).

    `truth` (batch, N, 5) holds each object's box and class id, padded with the class -1. `ignored`
    (batch, M, 5) holds boxes that are neither objects nor background, and whether each is a crowd,
    padded with zeros. A slot that overlaps one by more than `ignore_iou` is no negative.

    `labelled` (batch, classes) says which classes each image's labels cover, if not always all.
    """
    by_head = [split_anchors(output, head) for output, head in zip(outputs, heads, strict=True)]
    boxes = _joined([decode_boxes(each, head) for each, head in zip(by_head, heads, strict=True)])
    logits, grids = _joined(by_head), [(each.shape[2], each.shape[1]) for each in by_head]
    batch, slot_count, _ = ops.shape(logits)
    predicted = ops.stop_gradient(boxes), ops.stop_gradient(logits)
    slots, weights = assign(*predicted, truth, heads, grids, top_k, iou_power)
    weights = ops.stop_gradient(weights)

    def at_matches(values: Tensor) -> Tensor:
        return ops.take(ops.reshape(values, (-1, values.shape[-1])), slots, axis=0)

    _, generalised_iou = paired_iou(at_matches(boxes), truth[:, :, None, :4])
    # By slot, so that a box that is labelled with two classes learns both.
    class_logits = at_matches(logits)[..., CLASSES]
    classes = ops.one_hot(ops.cast(truth[..., 4:], "int32"), class_logits.shape[-1])
    classes = slot_maximum(classes * ops.sign(weights)[..., None], slots, batch * slot_count)
    class_loss = ops.sum(_cross_entropy(at_matches(classes), class_logits), axis=-1)

    # Objectness learns the match's weight, so that the tightest box wins in NMS.
    target = ops.reshape(slot_maximum(weights, slots, batch * slot_count), (batch, slot_count))
    objectness_loss = _cross_entropy(target, logits[..., OBJECTNESS])
    negative = (target == 0) & (_best_overlap(predicted[0], ignored) <= ignore_iou)
    negative_loss = objectness_loss
    if labelled is not None:
        is_complete = ops.all(labelled, axis=-1, keepdims=True)
        negative_loss = ops.where(is_complete, objectness_loss, _score_loss(logits, labelled))
    return {
        "box": ops.sum(weights * (1 - generalised_iou), axis=(1, 2)),
        "object": ops.sum(ops.where(target > 0, objectness_loss, 0), axis=1),
        "no_object": ops.sum(ops.where(negative, negative_loss, 0), axis=1),
        "class": ops.sum(weights * class_loss, axis=(1, 2)),
    }


def _joined(by_head: Sequence[Tensor]) -> Tensor:
    """(batch, rows, columns, anchors, C) for each head, as one (batch, slots, C)."""
    shapes = [(-1, x.shape[1] * x.shape[2] * x.shape[3], x.shape[4]) for x in by_head]
    return ops.concatenate(list(map(ops.reshape, by_head, shapes)), axis=1)


def _cross_entropy(target: Tensor, logits: Tensor) -> Tensor:
    return ops.softplus(logits) - target * logits


def _score_loss(logits: Tensor, labelled: Tensor) -> Tensor:
    """-log(1 - the best score of a labelled class), so another class may keep its objectness."""
    objectness = logits[..., OBJECTNESS]
    best = ops.max(ops.where(labelled[:, None], logits[..., CLASSES], -1e4), axis=-1)
    return ops.softplus(objectness) - ops.softplus(objectness - ops.softplus(best))


def _best_overlap(boxes: Tensor, others: Tensor) -> Tensor:
    """Each slot's best IoU with some boxes; with a crowd, the share of it that lies inside."""
    areas, others = area(boxes), ops.transpose(others, (1, 0, 2))[:, :, None]

    # A box at a time: all pairs at once take gigabytes in a crowded image.
    def with_box(index: Tensor, best: Tensor) -> Tensor:
        other = others[index]
        shared = intersection(boxes, other)
        union = areas + (1 - other[..., 4]) * (area(other) - shared)
        return ops.maximum(best, ops.divide_no_nan(shared, union))

    return ops.fori_loop(0, ops.shape(others)[0], with_box, ops.zeros_like(areas))
