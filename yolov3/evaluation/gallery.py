"""The report's images: which to show, and the boxes and captions on each."""

import base64
import io
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from utils.boxes import Size, as_boxes
from yolov3.evaluation.error_analysis import Kind, Matches
from yolov3.evaluation.scores import Results
from yolov3.media.captions import lay_out, line_widths
from yolov3.media.images import read_image

_IMAGES, _IMAGE_SIDE = 8, 640
_SMALLEST_FONT = 15  # the page shows an image at about three quarters of its size
_UNLABELLED_BOXES = 3
_NO_ERROR = ("correct", "detected")


class Box(NamedTuple):
    """A label or a detection, in the pixels of the report's copy of the image."""

    name: str
    kind: str
    """A `Kind` in lower case; for a label, `detected`, `missed` or `ignored`."""
    corners: list[float]


def gallery(results: Results, matches: Matches) -> dict[str, Any]:
    """The images with the most errors, and those with the most confident boxes on no label."""
    errors = matches.errors_by_image()
    worst = [i for i in np.argsort(-errors, kind="stable")[:_IMAGES].tolist() if errors[i]]
    background = matches.images[matches.over_threshold & (matches.kinds == Kind.BACKGROUND)]
    unlabelled = list(dict.fromkeys(background.tolist()))[:_IMAGES]
    folder = Path(os.path.commonpath([each.image.absolute().parent for each in results.samples]))
    images = {index: _image(results, matches, index, folder) for index in {*worst, *unlabelled}}
    return {"worst": worst, "unlabelled": unlabelled, "images": images}


def _image(results: Results, matches: Matches, index: int, folder: Path) -> dict[str, Any]:
    sample, jpeg = results.samples[index], io.BytesIO()
    small = Image.fromarray(read_image(sample.image, at_least=_IMAGE_SIDE))
    small.thumbnail((_IMAGE_SIDE, _IMAGE_SIDE))
    small.save(jpeg, "JPEG", quality=80)
    scale = _IMAGE_SIDE / max(sample.size)
    width, height = (max(1, round(side * scale)) for side in sample.size)

    missed = matches.missed[matches.objects.images == index]
    kinds = np.select([missed, sample.counted], ["missed", "detected"], "ignored").tolist()
    columns = sample.class_ids, kinds, (sample.boxes * scale).tolist()
    labels = [Box(results.classes[i], *rest) for i, *rest in zip(*columns, strict=True)]
    found = [
        Box(
            f"{results.classes[matches.class_ids[row]]} {matches.scores[row]:.2f}",
            Kind(matches.kinds[row]).name.lower(),
            (matches.boxes[row] * scale).tolist(),
        )
        for row in np.flatnonzero(matches.over_threshold & (matches.images == index))
    ]
    background = [box for box in found if box.kind == "background"][:_UNLABELLED_BOXES]
    views = {"labels": labels, "found": found, "unlabelled": background + labels}
    return {
        "name": sample.image.absolute().relative_to(folder).as_posix(),
        "size": (width, height),
        "jpeg": base64.b64encode(jpeg.getvalue()).decode(),
        **{name: _overlay(boxes, (width, height)) for name, boxes in views.items()},
    }


def _overlay(boxes: list[Box], size: Size) -> dict[str, Any]:
    boxes = sorted(boxes, key=lambda box: box.kind in (*_NO_ERROR, "ignored"))  # errors on top
    corners = as_boxes([box.corners for box in boxes])
    kinds = [box.kind.replace("_", " ") for box in boxes]
    texts = [
        box.name if kind in _NO_ERROR else f"{box.name}: {kind}"
        for box, kind in zip(boxes, kinds, strict=True)
    ]
    return {
        "boxes": list(zip(boxes, texts, line_widths(corners, size).tolist(), strict=True)),
        "layout": lay_out(corners, texts, kinds, size, _SMALLEST_FONT),
    }
