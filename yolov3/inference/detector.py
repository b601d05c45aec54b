"""A model, ready to find objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from utils.boxes import Array, Size
from utils.letterbox import Letterbox, size_of
from utils.tiles import tile_grid
from yolov3.inference.engines.engine import Engine
from yolov3.inference.pictured import PicturedDetections
from yolov3.inference.postprocess import DEFAULT_CONFIDENCE, DEFAULT_IOU, PostProcessor
from yolov3.media.detections import Detections
from yolov3.media.images import ImageLike, as_rgb
from yolov3.models.info import ModelInfo
from yolov3.support.options import require_between

BATCH_SIZE = 4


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
        post = PostProcessor(
            self.info, threshold, self.iou, self.agnostic_nms, self.max_detections, self.only
        )
        if self.tile:
            return [self._detect_in_tiles(image, self.tile, post) for image in images]
        return list(self._detect(images, post))

    def letterbox(self, image: Array) -> Letterbox:
        """How an image is fitted to the engine's input."""
        fitted = Letterbox.fit(size_of(image), self.size, self.info.letterbox)
        if self.full_padding:
            return fitted
        return fitted.with_minimal_padding(self.info.coarsest_stride)

    def _detect(self, images: Sequence[Array], post: PostProcessor) -> Iterator[Detections]:
        """Letterbox, run and post-process. Neighbours of one input shape share a batch."""
        for start in range(0, len(images), BATCH_SIZE):
            pairs = [(self.letterbox(image), image) for image in images[start : start + BATCH_SIZE]]
            for _, same_shape in groupby(pairs, lambda pair: pair[0].canvas):
                letterboxes, batch = zip(*same_shape, strict=True)
                inputs = np.stack(list(map(Letterbox.apply, letterboxes, batch)))
                for letterbox, *outputs in zip(letterboxes, *self.engine(inputs), strict=True):
                    yield post(outputs, self.engine.output, letterbox)

    def _detect_in_tiles(self, image: Array, tile: Size, post: PostProcessor) -> Detections:
        if len(tiles := tile_grid(size_of(image), tile)) == 1:
            return next(self._detect([image], post))
        views = np.vstack([tiles, (0, 0, *size_of(image))])
        crops = [image[y1:y2, x1:x2] for x1, y1, x2, y2 in views]
        return post.merge(views, list(self._detect(crops, post.for_tiles())))
