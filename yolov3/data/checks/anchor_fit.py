"""How a data set's boxes look to the network, and how well anchors cover them."""

from collections.abc import Sequence

import numpy as np

from utils.boxes import Array, Size, sides
from utils.kmeans import best_fit
from yolov3.data.dataset import Sample

_COVERED_IOU = 0.5


def box_sides(samples: Sequence[Sample], size: Size) -> Array:
    """The width and height (N, 2) of every counted box, once its image is letterboxed to `size`."""
    scaled = [
        sides(sample.boxes[sample.counted])
        * min(size[0] / sample.size[0], size[1] / sample.size[1])
        for sample in samples
    ]
    return np.concatenate([np.zeros((0, 2), np.float32), *scaled])


def coverage(boxes: Array, anchors: Array) -> tuple[float, str]:
    """The share of the boxes that some anchor fits, and a sentence that reports it.

    `boxes` (N, 2) and `anchors` (A, 2) are widths and heights in the same pixels.
    """
    fit = best_fit(boxes, anchors)
    share = float(np.mean(fit >= _COVERED_IOU))
    covered = f"{share:.0%} of boxes have an anchor with IoU {_COVERED_IOU} or more"
    return share, f"{covered}; the mean best IoU is {fit.mean():.2f}"
