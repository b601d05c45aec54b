"""Joins the readings of a folder that has several label files or formats, unless they conflict."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from utils.boxes import clip, sides
from yolov3.data.annotations import ImageRecord, RawDataset
from yolov3.data.box_validation import upright_boxes
from yolov3.data.formats.paths import folded
from yolov3.media.images import read_header
from yolov3.support.errors import UserError
from yolov3.support.messages import count

# Converters round, and some count pixels from 1.
_TOLERATED_PIXELS = 2.5


class Conflict(UserError):
    """Two files label one image differently."""

    def __init__(self, first: ImageRecord, second: ImageRecord) -> None:
        super().__init__(
            f"{first.source} and {second.source} label {first.image.name} differently. Name the"
            " JSON, CSV, CVAT or YAML file that is right, or move the other out of the folder."
        )


def join_files(parts: Sequence[RawDataset]) -> RawDataset:
    """The files of one format as one labelling. An image keeps every split that lists it."""
    if len(parts) == 1:
        return parts[0]
    real = functools.cache(Path.resolve)
    known: dict[tuple[Path, str], list[tuple[int, ImageRecord]]] = defaultdict(list)
    numbered = [(number, label) for number, part in enumerate(parts) for label in part.labels]
    # A person's labels supersede a model's, and splits the export that they were cut from.
    for number, label in sorted(
        numbered, key=lambda each: (each[1].model_labelled, not each[1].split)
    ):
        earlier = known[real(label.image.parent), label.image.name]
        if rivals := [each for file, each in earlier if file != number]:
            if not label.model_labelled and not _agree(rivals[0], label, by_name=True):
                raise Conflict(rivals[0], label)
            if label.model_labelled or label.split in (None, *(each.split for each in rivals)):
                continue
        earlier.append((number, label))
    kept = {id(label) for members in known.values() for _, label in members}
    return replace(
        parts[0],
        labels=[label for _, label in numbered if id(label) in kept],
        declared_classes=_declared(parts),
        notes=[note for part in parts for note in part.notes],
    )


def join_formats(readings: Mapping[str, RawDataset]) -> RawDataset:
    """The first format's labels, with the images and the splits that only the others give."""
    (first_format, whole), *others = readings.items()
    for label_format, other in others:
        added, resplit = _add(whole, other)
        note = f"Beside its {first_format}, {whole.path} holds {label_format}"
        note += f", which adds {count(added, 'image')}." if added else " with the same boxes."
        if resplit:
            note += f" That puts {count(resplit, 'image')} in other splits, and is not followed."
        whole.notes += [note, *(other.notes if added else ())]
    return whole


def _add(whole: RawDataset, other: RawDataset) -> tuple[int, int]:
    """Returns how many images `other` added, and to how many it gives another split."""
    by_name = not any(each.numbered and each.declared_classes is None for each in (whole, other))
    # By name, not by path, since converters copy the images too.
    by_stem = defaultdict(list)
    for label in whole.labels:
        by_stem[folded(label.image.stem)].append(label)
    added, resplit = [], 0
    for label in (each for each in other.labels if each.image.is_file()):
        namesakes = by_stem[folded(label.image.stem)]
        same = [each for each in namesakes if each.image == label.image] or namesakes
        if not same:
            added.append(label)
        elif label.model_labelled or label.problem:
            continue
        elif same[0].model_labelled or same[0].is_implied:
            same[0].annotations, same[0].declared_size = label.annotations, label.declared_size
            same[0].source, same[0].in_fractions = label.source, label.in_fractions
            same[0].model_labelled = False
        elif twin := next((each for each in same if _agree(each, label, by_name)), None):
            twin.split = twin.split or label.split
            resplit += label.split not in (None, *(each.split for each in same))
        else:
            raise Conflict(same[0], label)
    if added and not by_name:
        raise UserError(
            f"{whole.path} has labels that name their classes and labels that only number them,"
            f" such as {whole.labels[0].source} and {added[0].source}. Put a classes.txt beside"
            " the numbered ones, or move one kind out of the folder."
        )
    if added:
        whole.labels += added
        whole.declared_classes = _declared([whole, other])
        labelled = {label.image for label in added}
        whole.unlabelled = [image for image in whole.unlabelled if image not in labelled]
    return len(added), resplit


def _declared(parts: Sequence[RawDataset]) -> tuple[str, ...] | None:
    return tuple(dict.fromkeys(n for part in parts for n in part.declared_classes or ())) or None


def _content(label: ImageRecord) -> object:
    return label.declared_size, {
        (annotation.name, annotation.box) for annotation in label.annotations
    }


def _agree(first: ImageRecord, second: ImageRecord, by_name: bool) -> bool:
    """Whether each has the other's objects, but for those that a converter may leave out."""
    if first.problem or second.problem or _content(first) == _content(second):
        return True
    try:
        headers = [read_header(label.image) for label in (first, second)]
        ours, theirs = (
            clip(upright_boxes(label, label.annotations, header)[0], header.size)
            for label, header in zip((first, second), headers, strict=True)
        )
    except UserError:
        return True  # verifying will name the fault
    theirs *= np.divide(headers[0].size * 2, headers[1].size * 2)
    for label, boxes, rival, rival_boxes in (
        (first, ours, second, theirs),
        (second, theirs, first, ours),
    ):
        names = np.array([annotation.name for annotation in rival.annotations], object)
        for annotation, box in zip(label.annotations, boxes, strict=True):
            near = np.abs(rival_boxes - box).max(axis=1) <= _TOLERATED_PIXELS
            optional = annotation.difficult or annotation.crowd or sides(box).min() <= 0
            if not optional and not (near & (names == annotation.name) if by_name else near).any():
                return False
    return True
