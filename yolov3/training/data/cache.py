"""Images no larger than training needs, so that a big photo is decoded only once."""

import os
import shutil
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np

from utils.boxes import Array, Size
from utils.letterbox import Letterbox, resize, size_of
from yolov3.data.dataset import Sample
from yolov3.media.images import read_image, read_reduced

_MAX_KEPT_BYTES = 8 * 2**30
# A file smaller than this share of its shrunk pixels decodes about as fast as they are read back.
_WORTH_KEEPING = 0.25


class ImageCache:
    """Reads images to fit a size. Big ones are kept in a nameless file, not in memory.

    If `exact`, the pixels are those that a detector of that size gets. Otherwise more JPEGs are
    decoded at a reduced scale, which may move their edges by a fraction of a pixel.
    """

    def __init__(self, size: Size, exact: bool, letterbox: bool = True) -> None:
        self._size, self._exact, self._letterbox = size, exact, letterbox
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._room = min(_MAX_KEPT_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)
        self._offsets: dict[Path, int] = {}
        self._lock = threading.Lock()

    def read(self, path: Path) -> Array:
        """The image, shrunk."""
        with self._lock:
            if path in self._offsets:
                self._file.seek(self._offsets[path])
                return np.load(self._file)
        if self._exact:
            image, _ = read_reduced(path, self._scaled)
        else:
            image = read_image(path, max(self._size))
        image = resize(image, self._fitted(size_of(image)))
        if path.stat().st_size > _WORTH_KEEPING * image.nbytes:
            self._keep(path, image)
        return image

    def resized(self, sample: Sample) -> Sample:
        """The sample, with its boxes where they lie in the shrunk image."""
        return sample.resized(self._fitted(sample.size))

    def _fitted(self, size: Size) -> Size:
        return min(size, self._scaled(size))

    def _scaled(self, size: Size) -> Size:
        return Letterbox.fit(size, self._size, self._letterbox).scaled

    def _keep(self, path: Path, image: Array) -> None:
        with self._lock, suppress(OSError):
            end = self._file.seek(0, os.SEEK_END)
            if end + image.nbytes <= self._room:
                np.save(self._file, image)
                self._offsets[path] = end
