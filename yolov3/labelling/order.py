"""Which picture to label next, and which ones are held out to validate on."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from utils.boxes import Array
from yolov3.data.frame_names import clip_part
from yolov3.labelling.pictures import Picture
from yolov3.media.images import read_image
from yolov3.support.errors import UserError

HELD_OUT_EVERY = 5

_POOL, _COMPARED, _LEAST_SURE = 120, 200, 8
_THUMBNAIL, _LAYOUT = (64, 64), (6, 6)
# Two frames differ if this many of their thumbnails' pixels do, by this many levels of 255.
_CHANGED_PIXELS, _CHANGED_LEVELS = 4, 16


def is_held_out(image: Path) -> bool:
    """Whether an image is validated on, in a set with no split of its own. Its name decides."""
    if frame := clip_part(image):
        return frame[1] % HELD_OUT_EVERY == 1
    return _hash(image, b"split") % HELD_OUT_EVERY == 0


class Order:
    """Chooses among a random pool, so that a large folder takes no longer than a small one."""

    def __init__(self, pictures: Sequence[Picture], is_checked: Callable[[Picture], bool]) -> None:
        self._by_name, self._is_checked = pictures, is_checked
        self._shuffled = sorted(pictures, key=lambda picture: _hash(picture.image, b"order"))
        self._held_out = {picture for picture in pictures if is_held_out(picture.image)}
        self._thumbnails: dict[Picture, Array] = {}
        self.repeats: set[Picture] = set()
        """Frames that are not offered, since they look like one that was."""

    def pool(self, seen: Collection[Picture] = ()) -> list[Picture]:
        """The candidates for training."""
        candidates = (each for each in self._unchecked(seen) if each not in self._held_out)
        return list(islice(candidates, _POOL))

    def survey_one(self) -> bool:
        """Look at one more of the pictures that choices go by. Returns whether any was left."""
        for picture in [*self.pool(), *self._covered(())]:
            if picture not in self._thumbnails and not picture.problem:
                self._thumbnail(picture)
                return True
        return False

    def most_useful(
        self, seen: Sequence[Picture], doubt: Callable[[Picture], float | None]
    ) -> Picture | None:
        """Of those that the model doubts most, the one that adds the most variety.

        Every fifth is instead a random held-out one, so that validation is a fair sample.
        """
        if len(seen) % HELD_OUT_EVERY == 2:
            held_out = (each for each in self._unchecked(seen) if each in self._held_out)
            if picture := self._first_new(held_out, seen):
                return picture
        pool = [picture for picture in self.pool(seen) if picture in self._thumbnails]
        gains = dict(zip(pool, self._variety(pool, seen), strict=True))
        doubts = {each: value for each in pool if (value := doubt(each)) is not None}
        least_sure = set(sorted(doubts, key=lambda each: -doubts[each])[:_LEAST_SURE])
        pool.sort(key=lambda each: (each not in least_sure, -gains[each]))
        return self._first_new(iter([*pool, *self.pool(seen)]), seen) or self.at_random(seen)

    def at_random(self, seen: Sequence[Picture]) -> Picture | None:
        """The next unchecked picture in a fixed random order."""
        return self._first_new(self._unchecked(seen), seen)

    def by_name(self, after: int | None, step: int) -> Picture | None:
        """The picture after an index, or with a step of -1 before it, be it checked or not."""
        start = 0 if after is None else after + step
        last = [] if after is None else self._by_name[after : after + 1]
        for index in range(start, len(self._by_name) if step > 0 else -1, step):
            picture = self._by_name[index]
            if self._is_checked(picture) or not self._looks_like(picture, last):
                return picture
        return None

    def _unchecked(self, seen: Collection[Picture]) -> Iterator[Picture]:
        left_out = {*seen, *self.repeats}
        return (
            picture
            for picture in self._shuffled
            if picture not in left_out and not picture.problem and not self._is_checked(picture)
        )

    def _covered(self, seen: Collection[Picture]) -> list[Picture]:
        """What the user has dealt with, or a sample of it."""
        return [*seen, *islice(filter(self._is_checked, self._shuffled), _COMPARED)]

    def _first_new(self, pictures: Iterator[Picture], seen: Collection[Picture]) -> Picture | None:
        covered = self._covered(seen)
        for picture in pictures:
            if not self._looks_like(picture, covered):
                return picture
            self.repeats.add(picture)
        return None

    def _looks_like(self, picture: Picture, others: Collection[Picture]) -> bool:
        """Whether it is a frame in which nothing has moved since one of the others."""
        if not clip_part(picture.image) or (own := self._thumbnail(picture)) is None:
            return False
        thumbnails = (self._thumbnails.get(each) for each in others if each is not picture)
        return any(
            (cv2.absdiff(own, other).max(axis=2) > _CHANGED_LEVELS).sum() < _CHANGED_PIXELS
            for other in thumbnails
            if other is not None
        )

    def _variety(self, pool: Sequence[Picture], seen: Collection[Picture]) -> Array:
        """How much nearer each would bring the pool to some labelled picture.

        That favours a typical picture of a kind that is still missing over one that is just odd.
        """
        if not pool:
            return np.zeros(0)
        covered = [each for each in self._covered(seen) if each in self._thumbnails]
        layouts = np.array([_layout(self._thumbnails[each]) for each in [*pool, *covered]])
        distances = np.linalg.norm(layouts[: len(pool), None] - layouts, axis=2)
        nearest = distances[:, len(pool) :].min(axis=1, initial=distances.max())
        return np.asarray(np.maximum(nearest[:, None] - distances[:, : len(pool)], 0).sum(axis=0))

    def _thumbnail(self, picture: Picture) -> Array | None:
        if picture not in self._thumbnails:
            try:
                pixels = read_image(picture.file(), at_least=_THUMBNAIL[0])
            except (UserError, OSError) as error:
                picture.problem = str(error)
                return None
            self._thumbnails[picture] = cv2.resize(pixels, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        return self._thumbnails[picture]


def _layout(thumbnail: Array) -> Array:
    """Where the colours lie, in a space where distances are as people see them."""
    small = cv2.resize(thumbnail, _LAYOUT, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small.astype(np.float32) / 255, cv2.COLOR_RGB2Lab).ravel()


def _hash(image: Path, purpose: bytes) -> int:
    return int.from_bytes(hashlib.sha256(purpose + os.fsencode(image.name)).digest()[:8])
