"""From an engine's outputs to detections: decoding, NMS and the merging of tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from utils.anchors import decode
from utils.boxes import Array, area, clip
from utils.letterbox import Letterbox
from utils.nms import SAME_OBJECT_IOU, nms, vote
from utils.tiles import merge_views
from yolov3.detections import Detections
from yolov3.inference.engines.engine import Output
from yolov3.models.info import ModelInfo
from yolov3.support.messages import log
from yolov3.thresholds import DEFAULT_CONFIDENCE

DEFAULT_IOU = 0.45
DEFAULT_MAX_DETECTIONS = 300
"""The limit on boxes where one is needed: for near misses, for scoring, and inside an export."""
NEAR_MISS_FLOOR = 0.01
"""A near miss is a box that scores over this, but not over the confidence threshold."""


class Candidates(NamedTuple):
    """Boxes (N, 4), scores (N,) and class ids (N,), before NMS."""

    boxes: Array
    scores: Array
    class_ids: Array


def candidates(
    outputs: Sequence[Array], output: Output, info: ModelInfo, min_score: float
) -> Candidates:
    """The boxes that score over `min_score`, in input pixels, from the outputs for one image."""
    if output is Output.NMS:
        boxes, scores, class_ids = outputs
        rows = np.flatnonzero(scores > min_score)
        return Candidates(boxes[rows], scores[rows], class_ids[rows].astype(int))
    boxes, scores = _decoded(outputs, info, min_score) if output is Output.LOGITS else outputs
    # The scores are searched as a flat array, since NumPy is slow along a short axis.
    rows, class_ids = np.divmod(np.flatnonzero(scores > min_score), scores.shape[1])
    if not info.multi_label:
        rows = np.flatnonzero(np.bincount(rows))
        class_ids = scores[rows].argmax(axis=1)
    return Candidates(boxes[rows], scores[rows, class_ids], class_ids)


def _decoded(logits: Sequence[Array], info: ModelInfo, min_score: float) -> tuple[Array, Array]:
    heads = zip(logits, info.heads, strict=True)
    _, boxes, scores = zip(*(decode(x[None], head, min_score) for x, head in heads), strict=True)
    return np.concatenate(boxes), np.concatenate(scores)


@dataclass(frozen=True)
class PostProcessor:
    """Decides which of a model's boxes are reported. Its results still hold the near misses."""

    info: ModelInfo
    confidence: float
    iou: float
    agnostic_nms: bool
    max_detections: int | None
    only: tuple[int, ...]

    def __call__(
        self, outputs: Sequence[Array], output: Output, letterbox: Letterbox
    ) -> Detections:
        """The detections in an image's own pixels, from an engine's outputs for it."""
        min_score = min(self.confidence, NEAR_MISS_FLOOR)
        proposed = candidates(outputs, output, self.info, min_score)
        if self.info.box_voting and output is not Output.NMS:
            proposed = self._voted(proposed)
        found = self._suppress(proposed)
        is_full = output is Output.NMS and self._fills_export(outputs[1])
        boxes = clip(letterbox.to_image(found.boxes), letterbox.image)
        return replace(found, boxes=boxes, truncated=found.truncated or is_full)[area(boxes) > 0]

    def for_tiles(self) -> "PostProcessor":
        """The settings for each tile. An unwanted class stays if it may win a box in `merge`."""
        return self if self._cross_class_iou is None else replace(self, only=())

    def merge(self, views: Array, parts: Sequence[Detections]) -> Detections:
        """Merge the results of an image's views (V, 4), which are its tiles and then the whole."""
        view_ids = np.repeat(np.arange(len(views)), [len(part) for part in parts])
        boxes, scores, class_ids = (
            np.concatenate(column)
            for column in zip(*((p.boxes, p.scores, p.class_ids) for p in parts), strict=True)
        )
        boxes += np.tile(views[view_ids, :2], 2)
        best, boxes = merge_views(views, view_ids, boxes, scores, class_ids, self._cross_class_iou)
        found = self._suppress(Candidates(boxes, scores[best], class_ids[best]), len(views))
        return replace(found, truncated=any(each.truncated for each in (found, *parts)))

    @property
    def _cross_class_iou(self) -> float | None:
        """The IoU over which a box suppresses one of another class, if it ever does."""
        if self.agnostic_nms:
            return self.iou
        return None if self.info.multi_label else max(self.iou, SAME_OBJECT_IOU)

    @property
    def _limit(self) -> int:
        return self.max_detections or DEFAULT_MAX_DETECTIONS

    @property
    def _unlimited_over(self) -> float:
        """A box that scores over this is never cut by the limit."""
        return math.inf if self.max_detections else self.confidence

    def _voted(self, found: Candidates) -> Candidates:
        """The boxes that NMS keeps within each class, moved by voting as in an export's NMS."""
        if self.only and self._cross_class_iou is None:
            found = Candidates(*(each[np.isin(found.class_ids, self.only)] for each in found))
        kept = nms(*found, self.iou, self._limit + DEFAULT_MAX_DETECTIONS, self._unlimited_over)
        return Candidates(vote(*found, kept), found.scores[kept], found.class_ids[kept])

    def _suppress(self, found: Candidates, views: int = 1) -> Detections:
        """Apply NMS, the class filter and the limit. By default the limit cuts only near misses."""
        boxes, scores, class_ids = found
        limit, unlimited_over = views * self._limit, self._unlimited_over
        wanted = np.isin(class_ids, self.only) if self.only else np.ones(len(scores), bool)

        def survivors(rows: Array, groups: Array, iou: float, most: int) -> Array:
            return rows[nms(boxes[rows], scores[rows], groups[rows], iou, most, unlimited_over)]

        if self._cross_class_iou is None:
            kept = survivors(np.flatnonzero(wanted), class_ids, self.iou, limit + 1)
        else:
            # Second labels and unwanted classes are dropped later, and must not use up the limit.
            kept, most = np.arange(len(scores)), limit + views * DEFAULT_MAX_DETECTIONS
            if not self.agnostic_nms:
                kept = survivors(kept, class_ids, self.iou, most)
            kept = survivors(kept, np.zeros_like(class_ids), self._cross_class_iou, most)
            kept = kept[wanted[kept]]
        end = max(limit, np.count_nonzero(scores[kept] > unlimited_over))
        kept, truncated = kept[:end], bool((scores[kept[end:]] > self.confidence).any())
        return Detections(
            boxes[kept], scores[kept], class_ids[kept], self.info.classes, truncated=truncated
        )

    def _fills_export(self, scores: Array) -> bool:
        """Whether detections take every row that the NMS inside an export has."""
        lowest = float(scores.min())
        # Scoring sets a limit and a very low threshold: faint boxes fill the rows, at little loss.
        notable = max(self.confidence, DEFAULT_CONFIDENCE if self.max_detections else 0)
        if lowest > notable and len(scores) < (self.max_detections or math.inf):
            _warn_once_of_export_limit(len(scores))
        return lowest > self.confidence


@cache
def _warn_once_of_export_limit(limit: int) -> None:
    log.warning(
        f"This export holds its own NMS, which stops at {limit} boxes, and an image fills them."
        " Export it again with a higher --max-detections, or without --nms."
    )
