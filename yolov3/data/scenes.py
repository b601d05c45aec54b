"""Samples as pictures in memory, plain or augmented."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from utils.boxes import Size
from utils.letterbox import GREY, size_of
from yolov3.data import augment
from yolov3.data.augment import Scene
from yolov3.data.dataset import Sample
from yolov3.data.shrunk import ShrunkImages
from yolov3.data.verify import too_many_unusable
from yolov3.errors import UserError
from yolov3.messages import log


class Scenes:
    """Reads samples for a network of input `size`, and draws them on a `canvas` no larger."""

    def __init__(self, samples: Sequence[Sample], size: Size, canvas: Size, flip: bool) -> None:
        self._samples = samples
        self._canvas = canvas
        self._flip = flip
        largest = round(size[0] * augment.ZOOM), round(size[1] * augment.ZOOM)
        self._images = ShrunkImages(largest, exact=False)
        self._unreadable: set[Path] = set()

    def augmented(self, index: int, rng: np.random.Generator, strength: float = 1.0) -> Scene:
        """One sample, augmented. `strength` scales the changes of size and colour."""
        scene = self.plain(index)
        placement = augment.random_placement(size_of(scene.image), self._canvas, rng, strength)
        scene = augment.place(scene, placement)
        if self._flip and rng.random() < 0.5:
            scene = augment.mirror(scene)
        return augment.recolour(scene, rng, strength)

    def plain(self, index: int) -> Scene:
        """One sample, only shrunk. One that cannot be read is a blank."""
        sample = self._samples[index]
        try:
            image = self._images.read(sample.image)
        except UserError as error:
            self._give_up_on(sample.image, error)
            nothing = sample.boxes[:0], sample.class_ids[:0], sample.counted[:0], sample.crowd[:0]
            return Scene(np.full((32, 32, 3), GREY, np.uint8), *nothing)
        boxes = sample.resized(size_of(image)).boxes
        return Scene(image, boxes, sample.class_ids, sample.counted, sample.crowd)

    def _give_up_on(self, path: Path, error: UserError) -> None:
        """Damage inside a file, or a file that went missing, shows only now."""
        if path not in self._unreadable:
            self._unreadable.add(path)
            log.warning(f"Left out of training: {error}")
        if too_many_unusable(len(self._unreadable), len(self._samples)):
            raise UserError(f"Too many pictures cannot be read to go on. The last: {error}")
