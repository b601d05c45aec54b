"""Makes objects unrecognisable, for privacy."""

import cv2
import numpy as np

from utils.boxes import Array, clip
from utils.letterbox import size_of

_MARGIN = 0.15  # of a box's side, at each end, since a box often cuts off hair or a hand
_SMALLEST_MARGIN = 2  # pixels
_MOST_CELLS, _SMALLEST_CELL = 4, 12  # along a side; in pixels


def hide_boxes(image: Array, boxes: Array) -> Array:
    """A copy of an image in which each box, and a margin around it, is blurred beyond recognition.

    A blur of fixed radius leaves a large face recognisable, and can partly be undone. Here, all
    that is left of a box of any size is a smooth blend of at most 4 x 4 average colours.

    Args:
        image: (height, width, 3) uint8.
        boxes: (N, 4) corners in pixels. They may reach outside the image.
    """
    margins = np.maximum(_MARGIN * (boxes[:, 2:] - boxes[:, :2]), _SMALLEST_MARGIN)
    grown = np.hstack([np.floor(boxes[:, :2] - margins), np.ceil(boxes[:, 2:] + margins)])
    hidden = image.copy()
    for x1, y1, x2, y2 in clip(grown, size_of(image)).astype(int).tolist():
        if x1 < x2 and y1 < y2:
            size = x2 - x1, y2 - y1
            cells = np.clip(np.floor_divide(size, _SMALLEST_CELL), 1, _MOST_CELLS).tolist()
            colours = cv2.resize(hidden[y1:y2, x1:x2], cells, interpolation=cv2.INTER_AREA)
            hidden[y1:y2, x1:x2] = cv2.resize(colours, size)
    return hidden
