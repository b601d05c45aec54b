"""A model, ready to find objects."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

import numpy as np

from utils.anchors import decode
from utils.boxes import Array, Size, area, clip
from utils.detections import Detections
from utils.letterbox import Letterbox, size_of
from utils.nms import nms
from utils.tiles import join_views, tile_grid
from yolov3.inference.engines.engine import Engine
from yolov3.inference.pictured import PicturedDetections
from yolov3.media.images import ImageLike, as_rgb
from yolov3.models.info import ModelInfo
from yolov3.support.messages import log
from yolov3.support.options import require_between

DEFAULT_CONFIDENCE, DEFAULT_IOU = 0.25, 0.45
DEFAULT_MAX_DETECTIONS = 300
"""Where a limit is needed: for near misses, for scoring, and inside an exported graph."""
NEAR_MISS_FLOOR = 0.01
BATCH_SIZE = 4
# Boxes of two classes that overlap by more than this are two answers for one object.
_SAME_BOX_IOU = 0.65


@dataclass(frozen=True)
class Detector:
    """Engines differ only in `engine`; all else is shared."""

    info: ModelInfo
    engine: Engine
    size: Size
    confidence: float = DEFAULT_CONFIDENCE
    iou: float = DEFAULT_IOU
    max_detections: int | None = None
    """For an image, or for each of its tiles. None reports all that is over the threshold."""
    full_padding: bool = False
    tile: Size | None = None
    """In the image's pixels."""
    only: tuple[int, ...] = ()
    """The class ids to report, if not all."""
    agnostic_nms: bool = False
    """Whether NMS compares boxes of different classes too."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.info.classes

    def predict(self, image: ImageLike, confidence: float | None = None) -> PicturedDetections:
        """The objects in a file, a Pillow image, or a uint8 RGB array."""
        require_between("confidence", confidence, 0, 1)
        threshold = self.confidence if confidence is None else confidence
        (found,) = self.predict_batch([as_rgb(image)], threshold)
        return PicturedDetections.of(found[found.scores > threshold], image)

    def predict_batch(self, images: Sequence[Array], threshold: float) -> list[Detections]:
        """For each RGB array, what scores over the threshold, and the near misses below it."""
        if self.tile:
            return [self._in_tiles(image, self.tile, threshold) for image in images]
        return list(self._in_whole(images, threshold))

    def place(self, image: Array) -> Letterbox:
        """Where an image lies in the engine's input."""
        placement = Letterbox.fit(size_of(image), self.size, self.info.letterbox)
        return placement if self.full_padding else placement.snug(self.info.coarsest_stride)

    def candidates(self, outputs: Sequence[Array], floor: float) -> tuple[Array, Array, Array]:
        """Boxes, scores and class ids over `floor`, from the engine's outputs for one image.

        An exported file has done the decoding, or NMS as well, and joins after those steps.
        """
        if outputs[0].ndim == 3:
            heads = zip(outputs, self.info.heads, strict=True)
            decoded = [decode(logits[None], head, floor)[1:] for logits, head in heads]
            outputs = [np.concatenate(parts) for parts in zip(*decoded, strict=True)]
        boxes, scores, *chosen = outputs
        if not (chosen or self.info.multi_label):
            scores, chosen = scores.max(axis=1), [scores.argmax(axis=1)]
        slots, *columns = over = np.nonzero(scores > floor)
        return boxes[slots], scores[over], chosen[0][slots].astype(int) if chosen else columns[0]

    @property
    def _iou_across_classes(self) -> float:
        """How far boxes of two classes may overlap and both be reported."""
        if self.agnostic_nms:
            return self.iou
        return math.inf if self.info.multi_label else max(self.iou, _SAME_BOX_IOU)

    def _in_whole(self, images: Sequence[Array], threshold: float) -> Iterator[Detections]:
        floor = min(threshold, NEAR_MISS_FLOOR)
        for start in range(0, len(images), BATCH_SIZE):
            placed = [(self.place(image), image) for image in images[start : start + BATCH_SIZE]]
            for _, alike in groupby(placed, lambda each: each[0].canvas):
                placements, pictures = zip(*alike, strict=True)
                batch = self.engine(np.stack(list(map(Letterbox.draw, placements, pictures))))
                for placement, *outputs in zip(placements, *batch, strict=True):
                    if outputs[-1].ndim == 1:
                        self._watch_own_limit(outputs[1], threshold)
                    found = self._best(*self.candidates(outputs, floor), threshold)
                    boxes = clip(placement.to_image(found.boxes), placement.image)
                    yield replace(found, boxes=boxes)[area(boxes) > 0]

    def _watch_own_limit(self, scores: Array, threshold: float) -> None:
        """An export with NMS inside has a fixed number of rows, which a crowd can fill."""
        if self.max_detections:  # as in scoring, where faint boxes fill the rows and little is lost
            threshold = max(threshold, DEFAULT_CONFIDENCE)
        if len(scores) < (self.max_detections or math.inf) and scores.min() > threshold:
            _warn_once_of_limit(len(scores))

    def _in_tiles(self, image: Array, tile: Size, threshold: float) -> Detections:
        views = np.vstack([tile_grid(size_of(image), tile), (0, 0, *size_of(image))])
        if len(views) == 2:
            return next(self._in_whole([image], threshold))
        # A class that is not wanted may still be the better answer for another tile's box.
        looking = self if self._iou_across_classes == math.inf else replace(self, only=())
        crops = [image[y1:y2, x1:x2] for x1, y1, x2, y2 in views]
        parts = list(looking._in_whole(crops, threshold))
        view_ids = np.repeat(np.arange(len(views)), [len(part) for part in parts])
        boxes, scores, class_ids = (
            np.concatenate(column)
            for column in zip(*((p.boxes, p.scores, p.class_ids) for p in parts), strict=True)
        )
        boxes += np.tile(views[view_ids, :2], 2)
        best, boxes = join_views(
            views, view_ids, boxes, scores, class_ids, self._iou_across_classes
        )
        return self._best(boxes, scores[best], class_ids[best], threshold, len(views))

    def _best(
        self, boxes: Array, scores: Array, class_ids: Array, threshold: float, views: int = 1
    ) -> Detections:
        def thinned(rows: Array, groups: Array, max_iou: float, limit: int) -> Array:
            return rows[nms(boxes[rows], scores[rows], groups[rows], max_iou, limit, sure)]

        limit = views * (self.max_detections or DEFAULT_MAX_DETECTIONS)
        sure = math.inf if self.max_detections else threshold
        wanted = np.isin(class_ids, self.only) if self.only else np.ones(len(scores), bool)
        if self._iou_across_classes == math.inf:
            kept = thinned(np.flatnonzero(wanted), class_ids, self.iou, limit)
        else:
            # Second answers and unwanted classes go later, and must not use up the limit.
            kept, room = np.arange(len(scores)), limit + views * DEFAULT_MAX_DETECTIONS
            if not self.agnostic_nms:
                kept = thinned(kept, class_ids, self.iou, room)
            kept = thinned(kept, 0 * class_ids, self._iou_across_classes, room)
            kept = kept[wanted[kept]]
            kept = kept[: max(limit, np.sum(scores[kept] > sure))]
        return Detections(boxes[kept], scores[kept], class_ids[kept], self.classes)


@cache
def _warn_once_of_limit(limit: int) -> None:
    log.warning(
        f"This export holds its own NMS, which stops at {limit} boxes, and an image fills them."
        " Export it again with a higher --max-detections, or without --nms."
    )
