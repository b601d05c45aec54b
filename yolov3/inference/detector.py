"""A model, ready to find objects: read, letterbox, run the engine, post-process."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from utils.boxes import Array, Size
from utils.letterbox import Letterbox, size_of
from utils.tiles import tile_grid
from yolov3.counting.tracker import tracked
from yolov3.detections import Detections
from yolov3.inference.engines.engine import Engine
from yolov3.inference.postprocess import DEFAULT_IOU, PostProcessor
from yolov3.media.frame import Frame
from yolov3.media.images import ImageLike, read_reduced
from yolov3.media.reading import (
    BATCH_SIZE,
    Batches,
    Reading,
    Source,
    image_batches,
    is_many,
    read_frame,
    source_batches,
)
from yolov3.media.video import VideoOptions
from yolov3.models.info import ModelInfo
from yolov3.support.errors import UserError
from yolov3.support.threads import map_ahead
from yolov3.thresholds import DEFAULT_CONFIDENCE, Confidence, class_thresholds

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True)
class Detector:
    """Finds objects in images and videos. Make one with `yolov3.load`. Threads may share it."""

    info: ModelInfo
    engine: Engine
    size: Size
    """The width and height that images are scaled to fit."""
    confidence: float = DEFAULT_CONFIDENCE
    iou: float = DEFAULT_IOU
    max_detections: int | None = None
    """The most boxes for an image, or for each of its tiles. None sets no limit."""
    full_padding: bool = False
    tile: Size | None = None
    """The width and height of a tile, in the image's pixels. None means no tiles."""
    only: tuple[int, ...] = ()
    """The class ids to report. If it is empty, all are reported."""
    agnostic_nms: bool = False
    """Whether NMS compares boxes of different classes too."""
    build_keras_model: Callable[[], "keras.Model"] | None = field(default=None, repr=False)
    class_confidence: Mapping[str, float] = field(default_factory=dict)
    """The classes that have their own threshold, in place of `confidence`."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.info.classes

    @property
    def thresholds(self) -> dict[str, float]:
        """For each class, the lowest score to report."""
        return {name: self.class_confidence.get(name, self.confidence) for name in self.classes}

    @property
    def reported_classes(self) -> tuple[str, ...]:
        """The names of the classes that results can hold."""
        return tuple(self.classes[index] for index in sorted(set(self.only))) or self.classes

    @property
    def keras_model(self) -> "keras.Model":
        """The float32 network, built on first use. Changing it does not change this detector."""
        if self.build_keras_model is None:
            raise UserError(
                "An exported file holds no Keras model. Load the model that it was exported from."
            )
        return self.build_keras_model()

    def with_confidence(self, confidence: Confidence | None) -> Self:
        """A copy with another lowest score to report.

        A number holds for every class. A dict such as `{"person": 0.5}` changes only those named.
        """
        if confidence is None:
            return self
        common, by_name = class_thresholds(confidence, self.classes)
        if common is None:
            return replace(self, class_confidence={**self.class_confidence, **by_name})
        return replace(self, confidence=common, class_confidence=by_name)

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, image: ImageLike, confidence: Confidence | None = None, *, bgr: bool = False
    ) -> Detections: ...

    @overload
    def predict(
        self, image: Iterable[ImageLike], confidence: Confidence | None = None, *, bgr: bool = False
    ) -> list[Detections]: ...

    def predict(
        self, image: Any, confidence: Confidence | None = None, *, bgr: bool = False
    ) -> Detections | list[Detections]:
        """Find the objects in an image, or in each of several.

        Args:
            image: A path, encoded bytes, a Pillow image or a (height, width, 3) RGB array. A list
                of those, or a 4-D array, gives a list of results.
            confidence: As for `with_confidence`. Default: the detector's own.
            bgr: Whether arrays are in OpenCV's BGR order.
        """
        detector = self.with_confidence(confidence)
        if is_many(image):
            return list(detector.predict_batches(image_batches(image, self.reading(bgr))))
        frame = read_frame(image, self.reading(bgr))
        (found,) = detector._predict_frames([frame])
        frame.release()
        return found

    def stream(
        self,
        source: Source | Iterable[Source],
        confidence: Confidence | None = None,
        *,
        bgr: bool = False,
        on_error: Callable[[UserError], object] | None = None,
        track: bool = False,
        stride: int = VideoOptions.stride,
        every_frame: bool = VideoOptions.every_frame,
        reconnect: float = VideoOptions.reconnect,
    ) -> Generator[Detections, None, None]:
        """Yield a result for each image and frame, in order, reading ahead on other threads.

        Args:
            source: An image, a folder, a glob pattern, a video, a stream's address, a camera's
                number, or any iterable of those.
            confidence: As for `with_confidence`. Default: the detector's own.
            bgr: Whether arrays are in OpenCV's BGR order.
            on_error: Is called with the `UserError` of each input that cannot be read, and the
                stream then goes on. Without it, the error is raised.
            track: Whether to follow objects from frame to frame. Results then have `track_ids`.
            stride: Use only every N-th frame of a video, or of images that are tracked.
            every_frame: Whether to use every frame of a live source, and not just the newest.
            reconnect: For how many seconds to try again when a live stream drops.
        """
        video = VideoOptions(stride=stride, every_frame=every_frame, reconnect=reconnect)
        detector = self.with_confidence(confidence)
        reading = replace(self.reading(bgr), video=video, images_are_frames=track)
        results = detector.predict_batches(source_batches(source, reading), on_error)
        return tracked(results, detector.thresholds) if track else results

    def reading(self, bgr: bool = False) -> Reading:
        """How this detector's images are read: a large JPEG is decoded at a reduced size."""

        def needed(size: Size) -> Size:
            return size if self.tile else Letterbox.fit(size, self.size, self.info.letterbox).scaled

        return Reading(bgr, partial(read_reduced, needed=needed))

    def predict_batches(
        self, batches: Batches, on_error: Callable[[UserError], object] | None = None
    ) -> Generator[Detections, None, None]:
        """A result for each frame of batches from `media.reading`. `on_error` is as in `stream`."""
        with closing(batches):
            for batch in batches:
                results = self._predict_frames([each for each in batch if isinstance(each, Frame)])
                for item in batch:
                    if isinstance(item, Frame):
                        yield next(results)
                        item.release()
                    elif on_error:
                        on_error(item)
                    else:
                        raise item

    def letterbox(self, image: Array) -> Letterbox:
        """How an image is fitted to the engine's input."""
        fitted = Letterbox.fit(size_of(image), self.size, self.info.letterbox)
        if self.full_padding:
            return fitted
        step = math.lcm(self.info.coarsest_stride, self.engine.side_step)
        padded = fitted.with_minimal_padding(step).canvas
        return fitted.centred_on((min(padded[0], self.size[0]), min(padded[1], self.size[1])))

    def views(self, image: Size) -> Array:
        """The (N, 4) parts of an image that the network sees: any tiles, then the whole image."""
        whole, tiles = (0, 0, *image), tile_grid(image, self.tile or image)
        return np.vstack([tiles, whole]) if len(tiles) > 1 else np.array([whole])

    def _predict_frames(self, frames: Sequence[Frame]) -> Iterator[Detections]:
        images = [frame.decoded for frame in frames]
        by_name = self.thresholds
        thresholds = np.array([by_name[name] for name in self.classes], np.float32)
        post = PostProcessor(
            self.info,
            min(by_name.values()),
            self.iou,
            self.agnostic_nms,
            self.max_detections,
            self.only,
        )
        if self.tile:
            results = [self._detect_in_tiles(image, post) for image in images]
        else:
            results = list(self._detect(images, post))
        for frame, found in zip(frames, results, strict=True):
            if frame.reduction > 1:
                found = replace(found, boxes=found.boxes * frame.reduction)
            passed = found.scores > thresholds[found.class_ids]
            yield replace(found[passed], near_misses=found[~passed], origin=frame)

    def _detect(self, images: Sequence[Array], post: PostProcessor) -> Iterator[Detections]:
        """Neighbours of one shape share a batch, unless the engine runs them side by side."""
        if len(images) > 1 and (engine := self.engine.concurrent(len(images))):
            alone = replace(self, engine=engine)
            yield from map_ahead(lambda image: next(alone._detect([image], post)), images)
            return
        for start in range(0, len(images), BATCH_SIZE):
            pairs = [(self.letterbox(image), image) for image in images[start : start + BATCH_SIZE]]
            for _, same_shape in groupby(pairs, lambda pair: pair[0].canvas):
                letterboxes, batch = zip(*same_shape, strict=True)
                inputs = np.stack(list(map(Letterbox.apply, letterboxes, batch)))
                for letterbox, *outputs in zip(letterboxes, *self.engine(inputs), strict=True):
                    yield post(outputs, self.engine.output, letterbox)

    def _detect_in_tiles(self, image: Array, post: PostProcessor) -> Detections:
        views = self.views(size_of(image))
        if len(views) == 1:
            return next(self._detect([image], post))
        crops = [image[y1:y2, x1:x2] for x1, y1, x2, y2 in views]
        return post.merge(views, list(self._detect(crops, post.for_tiles())))
