"""The report's images: which to show, and the boxes and captions on each."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from utils.boxes import Array, Size, as_boxes
from yolov3.data.dataset import Sample
from yolov3.evaluation.error_analysis import Kind, Matches
from yolov3.evaluation.label_mistakes import Mistake
from yolov3.evaluation.results import Results
from yolov3.media.captions import lay_out, line_widths
from yolov3.media.images import read_image

_IMAGES, _IMAGE_SIDE = 8, 640
_SMALLEST_FONT = 15  # the page shows an image at about three quarters of its size
_UNLABELLED_BOXES, _MISTAKES = 3, 40
_NO_ERROR = ("correct", "detected", "other")


class Box(NamedTuple):
    """A label or a detection, in the pixels of its image."""

    name: str
    kind: str
    """A `Kind` in lower case; for a label, `detected`, `missed` or `ignored`."""
    corners: list[float]


def gallery(results: Results, matches: Matches) -> dict[str, Any]:
    """The images with the most errors, and those with the most confident boxes on no label."""
    worst = _highest(matches.errors_by_image())
    background = matches.images[matches.over_threshold & (matches.kinds == Kind.BACKGROUND)]
    unlabelled = list(dict.fromkeys(background.tolist()))[:_IMAGES]
    folder, images = _common_folder(results.samples), {}
    for index in {*worst, *unlabelled}:
        labels, found = _boxes(results, matches, index)
        confident = [box for box in found if box.kind == "background"][:_UNLABELLED_BOXES]
        views = {"labels": labels, "found": found, "unlabelled": confident + labels}
        images[index] = _image(results.samples[index], folder, views)
    return {"worst": worst, "unlabelled": unlabelled, "images": images}


def differing_images(results: Sequence[Results]) -> dict[int, dict[str, Any]]:
    """The images in which some models' numbers of errors differ most, with a view for each."""
    matches = [Matches(each.matcher, each.scores.confidence) for each in results]
    errors = np.transpose([each.errors_by_image() for each in matches])
    samples, spread, images = results[0].samples, np.ptp(errors, axis=1), {}
    folder = _common_folder(samples)
    for index in _highest(spread):
        views = {}
        for number, pair in enumerate(zip(results, matches, strict=True)):
            labels, found = _boxes(*pair, index)
            views[f"model{number}"] = found + [box for box in labels if box.kind == "missed"]
        images[index] = _image(samples[index], folder, views) | {"errors": errors[index]}
    return images


def mistake_images(
    mistakes: Sequence[Mistake], classes: Sequence[str], splits: Mapping[Path, str]
) -> dict[int, dict[str, Any]]:
    """An image and a sentence for each of the first few mistakes."""
    images, shown = {}, mistakes[:_MISTAKES]
    folder = _common_folder([each.sample for each in shown]) if shown else Path()
    for number, (suspicion, kind, sample, label, class_id, box) in enumerate(shown):
        boxes = [Box(classes[class_id], "model", box.tolist())] + [
            Box(classes[own], "label" if index == label else "other", corners)
            for index, (own, corners) in enumerate(
                zip(sample.class_ids, sample.boxes.tolist(), strict=True)
            )
        ]
        sentence = f"A label for {classes[class_id]} may be missing"
        if label is not None:
            doubt = "a loose box" if kind == "loose" else classes[class_id]
            sentence = f"This {classes[sample.class_ids[label]]} may be {doubt}"
        about = {"sentence": sentence, "suspicion": suspicion, "split": splits[sample.image]}
        images[number] = _image(sample, folder, {"boxes": boxes}) | about
    return images


def _highest(counts: Array) -> list[int]:
    """The indices of the few images with the highest counts, leaving out those that count 0."""
    return [i for i in np.argsort(-counts, kind="stable")[:_IMAGES].tolist() if counts[i]]


def _common_folder(samples: Sequence[Sample]) -> Path:
    return Path(os.path.commonpath([each.absolute() for each in {s.image.parent for s in samples}]))


def _boxes(results: Results, matches: Matches, index: int) -> tuple[list[Box], list[Box]]:
    """An image's labels, and its detections over the threshold."""
    sample, missed = results.samples[index], matches.missed[matches.objects.images == index]
    kinds = np.select([missed, sample.counted], ["missed", "detected"], "ignored").tolist()
    columns = sample.class_ids, kinds, sample.boxes.tolist()
    labels = [Box(results.classes[i], *rest) for i, *rest in zip(*columns, strict=True)]
    found = [
        Box(
            f"{results.classes[matches.class_ids[row]]} {matches.scores[row]:.2f}",
            Kind(matches.kinds[row]).name.lower(),
            matches.boxes[row].tolist(),
        )
        for row in np.flatnonzero(matches.over_threshold & (matches.images == index))
    ]
    return labels, found


def _image(sample: Sample, folder: Path, views: Mapping[str, list[Box]]) -> dict[str, Any]:
    small, jpeg = Image.fromarray(read_image(sample.image, at_least=_IMAGE_SIDE)), io.BytesIO()
    small.thumbnail((_IMAGE_SIDE, _IMAGE_SIDE))
    small.save(jpeg, "JPEG", quality=80)
    scale = _IMAGE_SIDE / max(sample.size)
    width, height = (max(1, round(side * scale)) for side in sample.size)
    return {
        "name": sample.image.absolute().relative_to(folder).as_posix(),
        "size": (width, height),
        "jpeg": base64.b64encode(jpeg.getvalue()).decode(),
        **{name: _overlay(boxes, scale, (width, height)) for name, boxes in views.items()},
    }


def _overlay(boxes: list[Box], scale: float, size: Size) -> dict[str, Any]:
    boxes = [box._replace(corners=[side * scale for side in box.corners]) for box in boxes]
    boxes.sort(key=lambda box: box.kind in (*_NO_ERROR, "ignored"))  # errors on top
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
