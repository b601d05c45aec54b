"""Converts a record's boxes to pixels of its image, and refuses boxes that cannot belong to it."""

import math
from collections.abc import Sequence

import numpy as np

from utils.boxes import Array, Size, as_boxes, centres, sides
from yolov3.data.annotations import Annotation, Box, ImageRecord, ReorderedBox, location
from yolov3.media.images import Header, boxes_upright
from yolov3.support.errors import UserError

_TAKEN_UPRIGHT = "Assumed that the labels of {} with an EXIF rotation are for the upright image:"
_SCALED = "Scaled the boxes of {}, since the labels declare a larger or smaller image:"
_WRONG_SIZE = "Ignored the declared size of {}, since the boxes fit only the real size:"

# Shares of an image's side by which a box passes its edge.
_FITS, _FAR, _VERY_FAR = 0.01, 0.05, 0.25
_ENOUGH_BOXES, _ENOUGH_SHARE = 5, 0.1


def upright_boxes(
    record: ImageRecord, annotations: Sequence[Annotation], header: Header
) -> tuple[Array, list[str]]:
    """Convert annotations to boxes (N, 4) in pixels of the upright image.

    This applies the EXIF orientation, and any resizing since the image was labelled. It also
    returns a sentence on each such step, with `{}` in place of the number of images.
    """
    boxes = as_boxes([annotation.box for annotation in annotations])
    size, declared, notes = header.size, record.declared_size, list[str]()
    if not annotations:
        return boxes, notes
    if record.in_fractions:
        boxes *= np.array(size * 2, np.float32)
    # Only a quarter turn of an oblong image shows in the declared size which frame is meant.
    size_shows_frame = declared and header.orientation >= 5 and size[0] != size[1]
    frame = size
    if declared and size_shows_frame:
        frame = min(size, size[::-1], key=lambda each: _aspect_difference(declared, each))
    if declared and declared != frame:
        if _overhang(boxes, declared).max() > _FAR >= _overhang(boxes, frame).max():
            notes.append(_WRONG_SIZE)
        elif _aspect_difference(declared, frame) <= max(0.01, 1.5 / min(*declared, *frame)):
            boxes = as_boxes(boxes * np.divide(frame * 2, declared * 2))
            notes.append(_SCALED)
        else:
            raise UserError(
                f"{record.source} is for an image of {declared[0]}x{declared[1]}, but"
                f" {record.image.name} is {size[0]}x{size[1]}, another shape. Was it cropped,"
                " stretched or turned after labelling? Restore it, or correct the label."
            )
    if header.orientation > 1 and not size_shows_frame:
        notes.append(_TAKEN_UPRIGHT)
    return boxes_upright(boxes, header) if frame != size else boxes, notes


def refuse_misplaced(
    record: ImageRecord, annotations: Sequence[Annotation], boxes: Array, size: Size
) -> bool:
    """Raise `UserError` for a box that cannot belong to the image.

    `boxes` (N, 4) are the annotations in pixels, and `size` is the image's width and height.
    Returns whether some box runs far past an edge.
    """
    width, height = size
    overhang = 0.0
    for annotation, (x1, y1, x2, y2) in zip(annotations, boxes.tolist(), strict=True):
        is_inside = 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height
        if is_inside and (record.in_fractions or annotation.box[2] > 1):
            continue  # as nearly all are
        overhang = max(overhang, -x1 / width, -y1 / height, x2 / width - 1, y2 / height - 1)
        if x2 < x1 or y2 < y1:
            cause = (
                "has a negative width or height. Does the file give a width and height where a"
                " corner belongs, or its numbers in another order?"
            )
        elif x1 == x2 or y1 == y2:
            continue
        elif not record.in_fractions and _is_in_fractions(annotation.box):
            cause = "looks like fractions, but this format holds pixels."
        elif max(x2 / width, y2 / height) > 1 + _FAR and (x1 >= width or y1 >= height):
            cause = (
                f"lies outside {record.image.name}, which is {width}x{height}. Was the image"
                " resized or turned after labelling?"
            )
        else:
            continue
        box = ", ".join(f"{value:g}" for value in annotation.box)
        raise UserError(f"{location(record.source, annotation.line)}: the box {box} {cause}")
    return overhang > _FAR


def _is_in_fractions(box: Box) -> bool:
    return max(box) <= 1 and any(value % 1 for value in box)


def wrong_box_formats(
    records: Sequence[ImageRecord], sizes: Sequence[Size], far: Sequence[int]
) -> dict[int, str]:
    """Find the records whose four numbers do not mean what their format says.

    An example is a COCO file that gives corners in place of a width and height. `records` are one
    split, `sizes` their images' sizes, and `far` the indices of those with a box far past an edge.
    Returns a message for each faulty record, by its index.

    If the whole split has the wrong format, every record is faulty, even one whose boxes stay
    inside its image. A single record needs stronger evidence.
    """
    cause = _sides_for_corner(records, sizes)
    if far and not cause:
        cause = _likelier_format(records, sizes, _FAR)
    if cause:
        causes = dict.fromkeys(range(len(records)), cause)
    else:
        causes = {i: _likelier_format([records[i]], [sizes[i]], _VERY_FAR) for i in far}
    return {
        i: f"{records[i].source} seems to give {cause}, for {records[i].image.name}. The boxes"
        " fit the image only when read that way. Correct the file."
        for i, cause in causes.items()
        if cause
    }


def _sides_for_corner(records: Sequence[ImageRecord], sizes: Sequence[Size]) -> str:
    """Name the fault, if boxes with corners out of order all fit as a corner and two sides.

    Otherwise they were just dragged in another direction, and the result is empty.
    """
    as_read = [each.box for record in records for each in record.annotations]
    reordered = sum(isinstance(box, ReorderedBox) for box in as_read)
    if reordered < max(2, _ENOUGH_SHARE * len(as_read)):
        return ""
    boxes = as_boxes([getattr(box, "written", box) for box in as_read])
    boxes[:, 2:] += boxes[:, :2]
    fit = _overhang(boxes / _frames(records, sizes)).max() <= _FITS
    return "a width and height in place of the far corner" if fit else ""


def _frames(records: Sequence[ImageRecord], sizes: Sequence[Size]) -> Array:
    """For each box, the four divisors that turn its numbers into fractions of its image."""
    frames = [
        (1, 1) if record.in_fractions else record.declared_size or size
        for record, size in zip(records, sizes, strict=True)
    ]
    return np.tile(np.repeat(frames, [len(record.annotations) for record in records], axis=0), 2)


def _likelier_format(records: Sequence[ImageRecord], sizes: Sequence[Size], limit: float) -> str:
    """Name another box format in which all the boxes fit, or return an empty string.

    It is only looked for if some box, as it was read, passes an edge by more than `limit`.
    """
    boxes = as_boxes([annotation.box for record in records for annotation in record.annotations])
    gives_centres = records[0].in_fractions or records[0].gives_centres
    frame = _frames(records, sizes)
    far = int((_overhang(boxes / frame) > limit).sum())
    shift = np.tile(sides(boxes) / 2, 2)
    start = centres(boxes) if gives_centres else boxes[:, :2]
    readings = {"corners in place of a width and height": np.hstack([start, sides(boxes)])}
    # These also fit many a correct box at the edge, so they need more evidence.
    if far >= max(_ENOUGH_BOXES, _ENOUGH_SHARE * len(boxes)):
        if gives_centres:
            readings["a corner in place of the centre"] = boxes + shift
        else:
            readings["the centre in place of a corner"] = boxes - shift
            readings["y before x"] = boxes[:, [1, 0, 3, 2]]
    for cause, reread in readings.items() if far else ():
        if (sides(reread) > 0).all() and _overhang(reread / frame).max() <= _FITS:
            return cause
    return ""


def _aspect_difference(first: Size, second: Size) -> float:
    """How much two sizes differ in shape; 0 if not at all."""
    return abs(math.log(first[0] * second[1] / (first[1] * second[0])))


def _overhang(boxes: Array, size: Size = (1, 1)) -> Array:
    """How far each box passes the image's edge, as a share of the image's side."""
    fractions = boxes / np.array(size * 2)
    return np.maximum(-fractions[:, :2], fractions[:, 2:] - 1).max(axis=1)
