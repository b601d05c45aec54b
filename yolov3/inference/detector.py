"""A model, ready to find objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from utils.anchors import decode
from utils.boxes import Array, Size, area, clip
from utils.detections import Detections
from utils.letterbox import Placement, size_of
from utils.nms import nms
from utils.tiles import join_views, tile_grid
from yolov3.data.images import Picture, as_rgb
from yolov3.inference.engines import Engine
from yolov3.inference.pictured import PicturedDetections
from yolov3.models.info import ModelInfo
from yolov3.options import require_between

DEFAULT_CONFIDENCE, DEFAULT_IOU, DEFAULT_MAX_DETECTIONS = 0.25, 0.45, 300
NEAR_MISS_FLOOR = 0.01
BATCH_SIZE = 4


@dataclass(frozen=True)
class Detector:
    """Engines differ only in `engine`; all else is shared."""

    info: ModelInfo
    engine: Engine
    size: Size
    confidence: float = DEFAULT_CONFIDENCE
    iou: float = DEFAULT_IOU
    max_detections: int = DEFAULT_MAX_DETECTIONS
    full_padding: bool = False
    tile: Size | None = None
    """In the picture's pixels."""
    only: tuple[int, ...] = ()
    """The class ids to report, if not all."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.info.classes

    def predict(self, picture: Picture, confidence: float | None = None) -> PicturedDetections:
        """The objects in a file, a Pillow image, or a uint8 RGB array."""
        require_between("confidence", confidence, 0, 1)
        threshold = self.confidence if confidence is None else confidence
        (found,) = self.sightings([as_rgb(picture)], threshold)
        return PicturedDetections.of(found[found.scores > threshold], picture)

    def sightings(self, images: Sequence[Array], threshold: float) -> list[Detections]:
        """For each RGB array, what scores over the threshold, and the near misses below it."""
        floor = min(threshold, NEAR_MISS_FLOOR)
        if self.tile:
            return [self._in_tiles(image, self.tile, floor) for image in images]
        return list(self._in_whole(images, floor))

    def place(self, image: Array) -> Placement:
        """Where a picture lies in the engine's input."""
        placement = Placement.fit(size_of(image), self.size, self.info.letterbox)
        return placement if self.full_padding else placement.snug(self.info.coarsest_stride)

    def candidates(self, outputs: Sequence[Array], floor: float) -> tuple[Array, Array, Array]:
        """Boxes, scores and class ids over `floor`, from the engine's outputs for one picture.

        An exported file has done the decoding, or NMS as well, and joins after those steps.
        """
        if outputs[0].ndim == 3:
            heads = zip(outputs, self.info.heads, strict=True)
            decoded = [decode(logits[None], head, floor)[1:] for logits, head in heads]
            outputs = [np.concatenate(parts) for parts in zip(*decoded, strict=True)]
        boxes, scores, *chosen = outputs
        slots, *columns = over = np.nonzero(scores > floor)
        class_ids = chosen[0][slots].astype(int) if chosen else columns[0]
        wanted = np.isin(class_ids, self.only) if self.only else slice(None)
        return boxes[slots[wanted]], scores[over][wanted], class_ids[wanted]

    def _in_whole(self, images: Sequence[Array], floor: float) -> Iterator[Detections]:
        for start in range(0, len(images), BATCH_SIZE):
            placed = [(self.place(image), image) for image in images[start : start + BATCH_SIZE]]
            for _, alike in groupby(placed, lambda each: each[0].canvas):
                placements, pictures = zip(*alike, strict=True)
                batch = self.engine(np.stack(list(map(Placement.draw, placements, pictures))))
                for placement, *outputs in zip(placements, *batch, strict=True):
                    found = self._best(*self.candidates(outputs, floor))
                    boxes = clip(placement.to_image(found.boxes), placement.image)
                    yield replace(found, boxes=boxes)[area(boxes) > 0]

    def _in_tiles(self, image: Array, tile: Size, floor: float) -> Detections:
        views = np.vstack([tile_grid(size_of(image), tile), (0, 0, *size_of(image))])
        if len(views) == 2:
            return next(self._in_whole([image], floor))
        parts = list(self._in_whole([image[y1:y2, x1:x2] for x1, y1, x2, y2 in views], floor))
        view_ids = np.repeat(np.arange(len(views)), [len(part) for part in parts])
        boxes, scores, class_ids = (
            np.concatenate(column)
            for column in zip(*((p.boxes, p.scores, p.class_ids) for p in parts), strict=True)
        )
        boxes += np.tile(views[view_ids, :2], 2)
        best, boxes = join_views(views, view_ids, boxes, scores, class_ids)
        return self._best(boxes, scores[best], class_ids[best], views=len(views))

    def _best(self, boxes: Array, scores: Array, class_ids: Array, views: int = 1) -> Detections:
        kept = nms(boxes, scores, class_ids, self.iou, self.max_detections * views)
        return Detections(boxes[kept], scores[kept], class_ids[kept], self.classes)
