"""What a detector found in one image."""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from utils.boxes import Array, Size, as_boxes
from utils.regions import Point, Step
from yolov3.media.drawing import draw_boxes
from yolov3.media.frame import SECONDS_KEY, Frame, no_image
from yolov3.media.images import ImageLike
from yolov3.media.reading import rgb_pixels
from yolov3.support.errors import UserError
from yolov3.support.options import require_between

_NOTEBOOK_SIZE = (1024, 1024)


@dataclass(frozen=True, eq=False)
class Detections:
    """The N objects that were found in one image, with the best score first.

    Indexing filters all the arrays together, as in `found[found.scores > 0.8]`.
    """

    boxes: Array
    """(N, 4) float32: x1, y1, x2, y2 in pixels of the upright image."""
    scores: Array
    """(N,) float32, from 0 to 1."""
    class_ids: Array
    """(N,) indices into `classes`."""
    classes: tuple[str, ...]
    """Every class name that the model knows."""
    _: KW_ONLY
    truncated: bool = False
    """Whether boxes over the threshold may be missing, because their number was limited."""
    near_misses: "Detections | None" = None
    """The image's best boxes under the threshold, down to a score of 0.01."""
    origin: Frame | None = None
    """The image that the boxes were found in, and where it came from."""
    track_ids: Array | None = None
    """(N,) from 1, with `track=True`. An object keeps its id from frame to frame."""
    trails: Mapping[int, Sequence[Point]] = field(default_factory=dict, repr=False)
    """By track id, the last few centres. A track that is missed in this frame is here too."""
    steps: Mapping[int, Sequence[Step]] = field(default_factory=dict, repr=False)
    """By track id, the path since the track was last reported, for an `ObjectCounter`."""

    def __post_init__(self) -> None:
        # Another detector may give lists, or class ids as floats.
        boxes = np.asarray(self.boxes, np.float32) if len(self.boxes) else as_boxes([])
        scores, class_ids = np.asarray(self.scores, np.float32), np.asarray(self.class_ids, int)
        count, shapes = len(scores), (boxes.shape, scores.shape, class_ids.shape)
        if shapes != ((count, 4), (count,), (count,)):
            raise ValueError(f"boxes, scores and class_ids must be (N, 4), (N,), (N,): {shapes}")
        classes = tuple(self.classes)
        vars(self).update(boxes=boxes, scores=scores, class_ids=class_ids, classes=classes)

    @property
    def labels(self) -> Array:
        """(N,) class names. Filter by them as in `found[found.labels == "dog"]`."""
        return np.array(self.classes, dtype=object)[self.class_ids]

    @property
    def source(self) -> str | None:
        """A file's path, `camera 0` or a stream's name. None for an image from memory."""
        return self.origin.source if self.origin else None

    @property
    def frame(self) -> int | None:
        """From 0: the frame of a video, the page of a file, or an array's index in an iterable."""
        return self.origin.number if self.origin else None

    @property
    def seconds(self) -> float | None:
        """The time since the first frame of a video, an animation, a camera or a stream."""
        return self.origin.seconds if self.origin else None

    @property
    def image(self) -> Array:
        """(height, width, 3) uint8 RGB. A file or encoded bytes may have to be decoded again."""
        return (self.origin or no_image()).image

    @property
    def image_size(self) -> Size:
        """The image's width and height."""
        return (self.origin or no_image()).size

    def with_near_misses(self) -> tuple[Array, Array, Array]:
        """The boxes, scores and class ids of these detections, and then of their near misses."""
        parts = [self] if self.near_misses is None else [self, self.near_misses]
        boxes, scores, class_ids = zip(
            *((p.boxes, p.scores, p.class_ids) for p in parts), strict=True
        )
        return np.concatenate(boxes), np.concatenate(scores), np.concatenate(class_ids)

    def without_image(self) -> Self:
        """A copy that holds no pixels, so that many results can be kept in memory."""
        return replace(self, origin=self.origin and self.origin.without_pixels())

    def to_dicts(self) -> list[dict[str, Any]]:
        """For each box, a dict of `label`, `class_id`, `score`, `box` and any `track_id`."""
        columns = self.labels, self.class_ids.tolist(), self.scores.tolist(), self.boxes.tolist()
        entries = [
            {
                "label": label,
                "class_id": class_id,
                "score": round(score, 5),
                "box": [round(value, 2) for value in box],
            }
            for label, class_id, score, box in zip(*columns, strict=True)
        ]
        if self.track_ids is None:
            return entries
        return [e | {"track_id": t} for e, t in zip(entries, self.track_ids.tolist(), strict=True)]

    def draw(
        self,
        image: ImageLike | None = None,
        *,
        bgr: bool = False,
        line_width: int | None = None,
        captions: bool = True,
        scores: bool = True,
    ) -> Image.Image:
        """Draw the boxes, and return them on a new RGB Pillow image.

        Each class has a colour. With tracking, each track has a colour and a trail instead.

        Args:
            image: The image to draw on a copy of. Default: the one that the boxes were found in.
            bgr: Whether `image` is an array in OpenCV's BGR order.
            line_width: In pixels. Default: to suit the box and the image.
            captions: Whether to write each box's class beside it.
            scores: Whether a caption includes the score.
        """
        require_between("line-width", line_width, 1)
        pixels = self.image if image is None else rgb_pixels(image, bgr)
        names, colour_ids, trails = self.labels.tolist(), self.class_ids, []
        if self.track_ids is not None:
            names = [f"#{track} {name}" for track, name in zip(self.track_ids, names, strict=True)]
            colour_ids = self.track_ids - 1
            trails = [self.trails.get(track, ()) for track in self.track_ids.tolist()]
        texts = [
            f"{name} {score:.2f}" if scores else name
            for name, score in zip(names, self.scores.tolist(), strict=True)
        ]
        drawn = draw_boxes(
            pixels, self.boxes, colour_ids, names if captions else None, texts, line_width, trails
        )
        drawn.info[SECONDS_KEY] = self.seconds
        return drawn

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Self:
        rows = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self,
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            class_ids=self.class_ids[rows],
            track_ids=None if self.track_ids is None else self.track_ids[rows],
        )

    def __repr__(self) -> str:
        found = (
            f"{name} {score:.2f}" for name, score in zip(self.labels, self.scores, strict=True)
        )
        return f"Detections({', '.join(found)})"

    def _repr_jpeg_(self) -> bytes | None:
        """What a notebook shows. Without an image, it falls back on the text."""
        with suppress(UserError):
            drawn, file = self.draw(), io.BytesIO()
            drawn.thumbnail(_NOTEBOOK_SIZE)
            drawn.save(file, "JPEG", quality=90)
            return file.getvalue()
        return None
