"""Joins the records of several label files or formats in one folder, unless they conflict."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np

from utils.boxes import clip, sides
from yolov3.data.annotations import ImageRecord, RawDataset
from yolov3.data.box_validation import upright_boxes
from yolov3.data.grouping import grouped
from yolov3.data.layout.paths import folded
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
    """Join the files of one format into one data set. An image keeps every split that lists it."""
    if len(parts) == 1:
        return parts[0]
    real = functools.cache(Path.resolve)
    known: dict[tuple[Path, str], list[tuple[int, ImageRecord]]] = defaultdict(list)
    numbered = [(number, record) for number, part in enumerate(parts) for record in part.records]
    # A person's labels come before a model's, and a split before the export it was cut from.
    by_rank = sorted(numbered, key=lambda each: (each[1].is_provisional, not each[1].split))
    for number, record in by_rank:
        earlier = known[real(record.image.parent), record.image.name]
        if in_others := [each for file, each in earlier if file != number]:
            if not record.is_provisional and not _agree(in_others[0], record, by_name=True):
                raise Conflict(in_others[0], record)
            if record.is_provisional or record.split in (None, *(each.split for each in in_others)):
                continue
        earlier.append((number, record))
    kept = {id(record) for members in known.values() for _, record in members}
    return replace(
        parts[0],
        records=[record for _, record in numbered if id(record) in kept],
        declared_classes=_declared(parts),
        notes=[note for part in parts for note in part.notes],
    )


def join_formats(by_format: Mapping[str, RawDataset]) -> RawDataset:
    """Join the formats of one folder, given by name.

    The first format's labels count. The others add only the images and splits that it lacks.
    """
    (first_format, raw_dataset), *others = by_format.items()
    for label_format, other in others:
        added, resplit = _add(raw_dataset, other)
        note = f"Beside its {first_format}, {raw_dataset.path} holds {label_format}"
        note += f", which adds {count(added, 'image')}." if added else " with the same boxes."
        if resplit:
            note += f" Its other split for {count(resplit, 'image')} is ignored."
        raw_dataset.notes += [note, *(other.notes if added else ())]
    return raw_dataset


def _add(raw_dataset: RawDataset, other: RawDataset) -> tuple[int, int]:
    """Add `other` to a set. Returns how many images are new, and how many are in another split."""
    by_name = not (raw_dataset.lacks_names or other.lacks_names)
    # By name, not by path, since converters copy the images too.
    by_stem = grouped(raw_dataset.records, lambda record: folded(record.image.stem))
    by_image = grouped(raw_dataset.records, lambda record: record.image)
    added, resplit, superseding = [], 0, {}
    for record in (each for each in other.records if each.image.is_file()):
        same = by_image[record.image] or by_stem[folded(record.image.stem)]
        if not same:
            added.append(record)
        elif record.is_provisional or record.problem:
            continue
        elif same[0].is_provisional:
            superseding[id(same[0])] = replace(record, image=same[0].image, split=same[0].split)
        elif twin := next((each for each in same if _agree(each, record, by_name)), None):
            twin.split = twin.split or record.split
            resplit += record.split not in (None, *(each.split for each in same))
        else:
            raise Conflict(same[0], record)
    if added and not by_name:
        raise UserError(
            f"{raw_dataset.path} has labels that name their classes and labels that only number"
            f" them, such as {raw_dataset.records[0].source} and {added[0].source}. Put a"
            " classes.txt beside the numbered ones, or move one kind out of the folder."
        )
    raw_dataset.records = [superseding.get(id(each), each) for each in raw_dataset.records] + added
    if added:
        raw_dataset.split_roots = other.split_roots | raw_dataset.split_roots
        raw_dataset.declared_classes = _declared([raw_dataset, other])
        raw_dataset.find_unlabelled(raw_dataset.unlabelled)
    return len(added), resplit


def _declared(parts: Sequence[RawDataset]) -> tuple[str, ...] | None:
    return tuple(dict.fromkeys(n for part in parts for n in part.declared_classes or ())) or None


def _content(record: ImageRecord) -> object:
    return record.declared_size, {(each.name, each.box) for each in record.annotations}


def _agree(first: ImageRecord, second: ImageRecord, by_name: bool) -> bool:
    """Whether two records have the same objects. A converter may leave out those not counted."""
    if first.problem or second.problem or _content(first) == _content(second):
        return True
    try:
        headers = [read_header(record.image) for record in (first, second)]
        ours, theirs = (
            clip(upright_boxes(record, record.annotations, header)[0], header.size)
            for record, header in zip((first, second), headers, strict=True)
        )
    except UserError:
        return True  # validation will name the fault
    theirs *= np.divide(headers[0].size * 2, headers[1].size * 2)
    for (record, boxes), (other, other_boxes) in permutations([(first, ours), (second, theirs)]):
        names = np.array([annotation.name for annotation in other.annotations], object)
        for annotation, box in zip(record.annotations, boxes, strict=True):
            near = np.abs(other_boxes - box).max(axis=1) <= _TOLERATED_PIXELS
            optional = not annotation.counted or sides(box).min() <= 0
            if not optional and not (near & (names == annotation.name) if by_name else near).any():
                return False
    return True
