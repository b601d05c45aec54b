"""How far an exported model's detections are from those of its source."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from utils.boxes import Array, iou, sides
from utils.nms import VOTING_IOU, nms, vote
from yolov3.inference.detector import Detector
from yolov3.inference.engines.engine import Engine, Output
from yolov3.inference.engines.keras import keras_engine
from yolov3.inference.engines.onnx_runtime import build_onnx
from yolov3.inference.postprocess import Candidates, candidates
from yolov3.models.formats.exported import NMS_CANDIDATES
from yolov3.models.info import StoredModel
from yolov3.support.runtimes import MissingLibrary

_COMPARED = 10
# NMS may keep either of two near ties, so a box is accounted for by any that overlaps it this much.
_COVERING_IOU = 0.3
# Rounding may move a box across the threshold of a vote.
_VOTING_IOUS = VOTING_IOU + np.array([-0.02, -0.005, 0, 0.005, 0.02])


class Difference(NamedTuple):
    """Changes as shares of the source's values."""

    score: float
    box: float
    """How far the farthest edge moved, as a share of the box's side."""


def reference_engine(model: StoredModel) -> Engine:
    """A model in float32. Keras runs it if installed, since that shares least with an export."""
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

    Returns the largest changes. With `on_average`, it returns their means, weighted by score.
    If a score is under `floor`, its change is taken as a share of `floor`.
    """
    every_class = replace(source.info, multi_label=True)
    scores, changes = [floor], [(0.0, 0.0)]
    for batch in inputs:
        outputs = [output[0] for output in source.engine(batch)]
        ours = candidates(outputs, source.engine.output, source.info, 0)
        pairs = candidates(outputs, source.engine.output, every_class, 0)
        outputs = [output[0] for output in exported.engine(batch)]
        theirs = candidates(outputs, exported.engine.output, exported.info, 0)
        winners, possible = ours, pairs
        if source.info.box_voting and exported.engine.output is Output.NMS:
            winners, possible = _voted(ours, ours), _voted(pairs, ours)
        for box, score, class_id in _best(theirs):
            change = _nearest_gap(box, score, floor, *_of_class(possible, class_id))
            if not source.info.multi_label:  # either of two tied classes may win, but no other
                to_winner, _ = _nearest_gap(box, score, floor, winners.boxes, winners.scores)
                change = max(change[0], to_winner), change[1]
            scores.append(score)
            changes.append(change)
        for box, score, class_id in _best(ours):
            matches = (
                _of_class(theirs, class_id)
                if source.info.multi_label
                else _of_any_class(theirs, pairs, box, len(source.classes))
            )
            shortfall = _score_shortfall(box, score, floor, *matches)
            if shortfall > 0:
                scores.append(score)
                changes.append((shortfall, 0.0))
    summary = np.average(changes, 0, scores) if on_average else np.max(changes, axis=0)
    return Difference(*summary.tolist())


def _voted(found: Candidates, voters: Candidates) -> Candidates:
    """The best of `found`, each with every box that voting may give it if NMS keeps it."""
    best = np.argsort(-found.scores)[:NMS_CANDIDATES]
    boxes, scores, class_ids = (column[best] for column in found)
    # They join the voters with a score of 0, which gives them no vote of their own.
    columns = zip((boxes, 0 * scores, class_ids), voters, strict=True)
    pool = Candidates(*map(np.concatenate, columns))
    voted = [vote(*pool, np.arange(len(best)), each) for each in _VOTING_IOUS]
    return Candidates(np.vstack(voted), np.tile(scores, len(voted)), np.tile(class_ids, len(voted)))


def _best(found: Candidates) -> Iterable[tuple[Array, float, int]]:
    kept = nms(*found, iou_threshold=_COVERING_IOU, limit=_COMPARED)
    return zip(*(column[kept] for column in found), strict=True)


def _of_class(found: Candidates, class_id: int) -> tuple[Array, Array]:
    return found.boxes[found.class_ids == class_id], found.scores[found.class_ids == class_id]


def _of_any_class(
    theirs: Candidates, pairs: Candidates, box: Array, classes: int
) -> tuple[Array, Array]:
    """The export's boxes. Each score is capped at what the source gives that class at `box`."""
    here = (pairs.boxes == box).all(axis=1)
    ceilings = np.zeros(classes)
    np.maximum.at(ceilings, pairs.class_ids[here], pairs.scores[here])
    return theirs.boxes, np.minimum(theirs.scores, ceilings[theirs.class_ids])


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
