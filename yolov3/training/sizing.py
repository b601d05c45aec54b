"""Chooses the input size, and the crops that train it, from the sizes of the objects."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from utils.boxes import Array, Size
from utils.letterbox import Letterbox
from yolov3.data.checks.anchor_fit import box_sides
from yolov3.data.dataset import Sample
from yolov3.models.info import ModelInfo
from yolov3.support.messages import log
from yolov3.support.options import MAX_SIDE

_SMALL, _LARGE = 25, 90  # percentiles
# In input pixels. A small object should span over two cells of the finest head, and at least 32.
_CELLS_FOR_SMALL, _MIN_SMALL, _MAX_LARGE = 2.5, 32, 256
_MIN_SIDE, _MAX_SIDE, _TILE_SIDE = 320, 1280, 640
_MAX_ENLARGEMENT = 1.5
_MIN_CROP, _CROP_PER_LARGE_OBJECT = 320, 1.75


def with_fitting_size(info: ModelInfo, samples: Sequence[Sample]) -> ModelInfo:
    """The model with a larger input for small objects, or a smaller one for large objects.

    If the objects would need a huge input, the model gets tiles instead.
    """
    own, native = max(info.size), float(np.median([max(sample.size) for sample in samples]))
    small, large = _object_sides(samples, (own, own), (_SMALL, _LARGE))
    wanted = max(_CELLS_FOR_SMALL * min(head.stride for head in info.heads), _MIN_SMALL)
    needed = min(own * wanted / small, _MAX_ENLARGEMENT * native)
    side = max(needed, min(own, max(own * _MAX_LARGE / large, _MIN_SIDE)))
    multiple = info.coarsest_stride
    side = round(side / multiple) * multiple
    if side == own:
        return info
    why = f"at {own}, a quarter of the objects are under {small:.0f} pixels"
    if side < own:
        why = f"at {own}, a tenth of the objects are over {large:.0f} pixels"
    if side > 2 * _MAX_SIDE:
        tile = round(_TILE_SIDE * native / side)
        log.info(
            f"The model will look at tiles of {tile} pixels, because {why}. Give --size to use"
            " whole images."
        )
        return replace(info, size=(_TILE_SIDE, _TILE_SIDE), tile=(tile, tile))
    side = min(side, max(own, _MAX_SIDE))
    log.info(f"The input size is {side}, because {why}. --size sets another.")
    return replace(info, size=(side, side))


def whole_size(samples: Sequence[Sample], info: ModelInfo) -> Size:
    """The smallest canvas that holds each image at the scale at which the model will see it."""
    sizes, size = {sample.size for sample in samples}, info.size
    if info.tile:
        side = np.median([max(sample.size) for sample in samples]) * max(size) / max(info.tile)
        size = (round(side), round(side))
    fits = [Letterbox.fit(each, size).with_minimal_padding(info.coarsest_stride) for each in sizes]
    width, height = np.max([each.canvas for each in fits], axis=0).tolist()
    return width, height


def crop_side(samples: Sequence[Sample], whole: Size) -> int:
    """The side of the smallest crops that still hold the large objects."""
    (large,) = _object_sides(samples, whole, (_LARGE,))
    return min(math.ceil(max(_MIN_CROP, _CROP_PER_LARGE_OBJECT * large)), MAX_SIDE)


def training_canvas(whole: Size, crop: int, multiple: int) -> Size:
    """`whole`, cut to a crop's side. A crop of 0 leaves it whole."""
    side = math.ceil(crop / multiple) * multiple or max(whole)
    return min(whole[0], side), min(whole[1], side)


def _object_sides(samples: Sequence[Sample], size: Size, percentiles: Sequence[int]) -> Array:
    """Percentiles of √area at an input size. Each class counts alike, as it does in AP."""
    sides = np.sqrt(np.prod(box_sides(samples, size), axis=1))
    class_ids = np.concatenate([sample.class_ids[sample.counted] for sample in samples])
    if not len(sides):
        return np.full(len(percentiles), _MAX_LARGE)
    weights = 1 / np.bincount(class_ids)[class_ids]
    return np.percentile(sides, percentiles, weights=weights, method="inverted_cdf")
