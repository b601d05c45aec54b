"""How far an exported model's detections are from those of its source."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from utils.boxes import Array, iou, sides
from utils.nms import VOTING_IOU, nms, vote
from yolov3.inference.detector import Detector
from yolov3.inference.engines.engine import Engine, Output
from yolov3.inference.engines.keras import keras_engine
from yolov3.inference.engines.onnx_runtime import build_onnx
from yolov3.inference.postprocess import candidates
from yolov3.models.formats.exported import NMS_CANDIDATES
from yolov3.models.info import StoredModel
from yolov3.support.runtimes import MissingLibrary

_COMPARED = 10
# NMS may keep either of two near ties, so a box is accounted for by any that overlaps it this much.
_COVERING_IOU = 0.3
# Rounding may move a box across the threshold of a vote.
_VOTING_IOUS = VOTING_IOU + np.array([-0.02, -0.005, 0, 0.005, 0.02])

_Candidates: TypeAlias = tuple[Array, Array, Array]
"""Boxes, scores and class ids."""


class Difference(NamedTuple):
    """Changes as shares of the source's values."""

    score: float
    box: float
    """How far the farthest edge moved, as a share of the box's side."""


def reference_engine(model: StoredModel) -> Engine:
    """A model in float32: in Keras if that is installed, since it shares least with an export."""
    try:
        return keras_engine(model.build())
    except MissingLibrary:
        return build_onnx(model, "fp32")


def difference(
    source: Detector,
    exported: Detector,
    inputs: Iterable[Array],
    on_average: bool,
    floor: float = 1e-3,
) -> Difference:
    """Compare the best detections of each with what the other has there, for the same inputs.

    Returns the largest changes or, `on_average`, their means, weighted by score.
    A change in a score under `floor` is measured against that.
    """
    every_class = replace(source.info, multi_label=True)
    scores, changes = [floor], [(0.0, 0.0)]
    for batch in inputs:
        outputs = [output[0] for output in source.engine(batch)]
        ours = candidates(outputs, source.engine.output, source.info, 0)
        pairs = candidates(outputs, source.engine.output, every_class, 0)
        outputs = [output[0] for output in exported.engine(batch)]
        theirs = candidates(outputs, exported.engine.output, exported.info, 0)
        winners, possible = ours[:], pairs[:]
        if source.info.box_voting and exported.engine.output is Output.NMS:
            winners, possible = _voted(ours, ours), _voted(pairs, ours)
        for box, score, class_id in _best(theirs):
            change = _nearest_gap(box, score, floor, *_of_class(possible, class_id))
            if not source.info.multi_label:  # either of two tied classes may win, but no other
                change = max(change[0], _nearest_gap(box, score, floor, *winners[:2])[0]), change[1]
            scores.append(score)
            changes.append(change)
        for box, score, class_id in _best(ours):
            matches = (
                _of_class(theirs, class_id)
                if source.info.multi_label
                else _of_any_class(theirs, pairs, box, len(source.classes))
            )
            if (shortfall := _score_shortfall(box, score, floor, *matches)) > 0:
                scores.append(score)
                changes.append((shortfall, 0.0))
    summary = np.average(changes, 0, scores) if on_average else np.max(changes, axis=0)
    return Difference(*summary.tolist())


def _voted(found: _Candidates, voters: _Candidates) -> _Candidates:
    """The best of `found`, each with every box that voting may give it if NMS keeps it."""
    best = np.argsort(-found[1])[:NMS_CANDIDATES]
    boxes, scores, class_ids = (column[best] for column in found)
    pool = [
        np.concatenate(each) for each in zip((boxes, 0 * scores, class_ids), voters, strict=True)
    ]
    kept = np.arange(len(best))
    voted = [vote(pool[0], pool[1], pool[2], kept, each) for each in _VOTING_IOUS]
    return np.vstack(voted), np.tile(scores, len(voted)), np.tile(class_ids, len(voted))


def _best(found: _Candidates) -> Iterable[tuple[Array, float, int]]:
    kept = nms(*found, iou_threshold=_COVERING_IOU, limit=_COMPARED)
    return zip(*(column[kept] for column in found), strict=True)


def _of_class(found: _Candidates, class_id: int) -> tuple[Array, Array]:
    boxes, scores, class_ids = found
    return boxes[class_ids == class_id], scores[class_ids == class_id]


def _of_any_class(
    theirs: _Candidates, pairs: _Candidates, box: Array, classes: int
) -> tuple[Array, Array]:
    """Their boxes, each scoring no more than the source gives its class at `box`."""
    here = (pairs[0] == box).all(axis=1)
    ceilings = np.zeros(classes)
    np.maximum.at(ceilings, pairs[2][here], pairs[1][here])
    boxes, scores, class_ids = theirs
    return boxes, np.minimum(scores, ceilings[class_ids])


def _nearest_gap(
    box: Array, score: float, floor: float, boxes: Array, scores: Array
) -> tuple[float, float]:
    """How much a detection differs from the nearest of the source's, in score and in position."""
    moved = (np.abs(boxes - box) / np.maximum(np.tile(sides(boxes), 2), 1)).max(axis=1)
    changed = np.abs(scores - score) / np.maximum(np.maximum(scores, score), floor)
    gaps = zip(changed.tolist(), moved.tolist(), strict=True)
    return min(gaps, key=lambda gap: gap[0] / 10 + gap[1], default=(1.0, 1.0))


def _score_shortfall(box: Array, score: float, floor: float, boxes: Array, scores: Array) -> float:
    """The share of a detection's score that the export's best box there falls short by."""
    covering = (iou(box[None], boxes)[0] > _COVERING_IOU) | (np.abs(boxes - box).max(axis=1) < 1)
    return float((score - scores[covering].max(initial=0)) / max(score, floor))
