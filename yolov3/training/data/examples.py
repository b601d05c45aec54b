"""Samples as images in memory, plain or augmented."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from utils.boxes import Size
from utils.letterbox import GREY, size_of
from yolov3.data.dataset import Sample
from yolov3.data.validation import too_many_unusable
from yolov3.support.errors import UserError
from yolov3.support.messages import log
from yolov3.training.data import transforms
from yolov3.training.data.cache import ImageCache
from yolov3.training.data.transforms import Example, Transform
from yolov3.training.recipe import FullRecipe


class AugmentedDataset:
    """Reads samples for a network of input `size`, and draws them on a `canvas` no larger."""

    def __init__(
        self,
        samples: Sequence[Sample],
        size: Size,
        canvas: Size,
        recipe: FullRecipe,
        transform: Transform | None = None,
    ) -> None:
        self._samples = samples
        self._size, self._canvas = size, canvas
        self._recipe, self._transform = recipe, transform
        largest = round(size[0] * recipe.zoom), round(size[1] * recipe.zoom)
        self._images = ImageCache(largest, exact=False)
        self._unreadable: set[Path] = set()

    def augmented(self, index: int, rng: np.random.Generator, strength: float = 1.0) -> Example:
        """One sample, augmented. `strength` scales the changes of size and colour."""
        example, recipe = self.plain(index), self._recipe
        if self._transform:
            example = transforms.apply_transform(example, self._transform, rng)
        letterbox = transforms.random_letterbox(
            example, self._size, self._canvas, recipe, rng, strength
        )
        example = transforms.apply_letterbox(example, letterbox, recipe.min_visibility)
        if recipe.flip and rng.random() < 0.5:
            example = transforms.flip(example)
        return transforms.jitter_colour(example, recipe, rng, strength)

    def plain(self, index: int) -> Example:
        """One sample, shrunk but not augmented. An unreadable image gives a blank."""
        sample = self._samples[index]
        try:
            image = self._images.read(sample.image)
        except UserError as error:
            self._skip(sample.image, error)
            nothing = sample.boxes[:0], sample.class_ids[:0], sample.counted[:0], sample.crowd[:0]
            return Example(np.full((32, 32, 3), GREY, np.uint8), *nothing)
        boxes = sample.resized(size_of(image)).boxes
        return Example(image, boxes, sample.class_ids, sample.counted, sample.crowd)

    def _skip(self, path: Path, error: UserError) -> None:
        """Damage inside a file, or a file that went missing, shows only now."""
        if path not in self._unreadable:
            self._unreadable.add(path)
            log.warning(f"Left out of training: {error}")
        if too_many_unusable(len(self._unreadable), len(self._samples)):
            raise UserError(f"Too many images cannot be read to go on. The last: {error}")
