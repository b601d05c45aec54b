"""Checks labels against their images, and makes a `Dataset` of those that can be used."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from utils.boxes import Array, as_boxes, clip, sides
from yolov3.data.class_names import plain_name
from yolov3.data.dataset import SPLITS, UNSPLIT, Dataset, Sample
from yolov3.data.images import Header, boxes_upright, read_header
from yolov3.data.labels import Label, Labelling, Mark, place
from yolov3.errors import UserError
from yolov3.messages import count, log, progress, some

_TOLERATED_IMAGES, _TOLERATED_SHARE = 2, 0.05

_EMPTY = "Dropped {} with no area, in", "box"
_REPEATED = "Dropped {} labelled twice, in", "box"
_OTHER_CLASS = "Dropped {} of classes that the class list leaves out:", "box"
_TAKEN_UPRIGHT = "Took the labels of {} with an EXIF turn to be for the upright picture:", "image"
_OTHER_SIZE = "The labels of {} declare another size than the picture has:", "image"
_BY_MODEL = "Nobody has yet edited or verified the model's labels for {}:", "image"
_NOT_HELD_OUT = "Left {} out of validation and test, since a model labelled them:", "image"

_Remarks = dict[tuple[str, str], list[object]]


def by_split(labelling: Labelling) -> dict[str, list[Label]]:
    """Labels by split. Those in none are the whole set, or else its missing training split."""
    groups: dict[str, list[Label]] = defaultdict(list)
    for label in labelling.labels:
        groups[label.split or UNSPLIT].append(label)
    if len(groups) > 1 and UNSPLIT in groups and "train" not in groups:
        groups["train"] = groups.pop(UNSPLIT)
    return {name: groups[name] for name in (*SPLITS, UNSPLIT) if name in groups}


def verify(labelling: Labelling, classes: Sequence[str], wanted: Collection[str]) -> Dataset:
    """The wanted splits, with only the given classes. Images are opened, but not decoded."""
    class_ids = {name: number for number, name in enumerate(classes)}
    groups = by_split(labelling)
    dataset = Dataset(labelling.path, tuple(classes), {}, notes=list(labelling.notes))
    remarks: _Remarks = defaultdict(list)
    for split in (name for name in groups if name in wanted):
        samples = dataset.splits[split] = []
        for label in progress(groups[split], f"Checking {split}", "image"):
            if label.by_model and split in ("val", "test"):
                remarks[_NOT_HELD_OUT].append(label.image)
                continue
            try:
                samples.append(_sample(label, class_ids, remarks))
            except UserError as error:
                dataset.problems.append(str(error))

    if unlabelled := labelling.unlabelled:
        dataset.notes.append(
            f"Skipped {count(len(unlabelled), 'unlabelled picture')} (only an empty label means"
            f" background): {some(unlabelled, 3)}"
        )
    if UNSPLIT in groups and len(groups) > 1 and UNSPLIT not in wanted:
        dataset.notes.append(
            f"Left out {count(len(groups[UNSPLIT]), 'labelled image')} that no split lists."
            " voc_annotation.py adds new images to the split."
        )
    if labelling.numbered and labelling.declared_classes is None:
        dataset.notes.append("The classes have numbers but no names. --classes FILE names them.")
    for (sentence, noun), cases in remarks.items():
        dataset.notes.append(
            f"{sentence.format(count(len(cases), noun))} {some(dict.fromkeys(cases), 3)}"
        )
    dataset.notes.extend(
        f"These classes differ only in case or spacing, and are kept apart: {str(names)[1:-1]}"
        for names in _lookalikes(classes)
    )
    return dataset


def require_usable(dataset: Dataset) -> Dataset:
    """Tell the user what reading turned up, and stop if much of the set cannot be used."""
    for note in dataset.notes:
        log.warning(note)
    if dataset.problems:
        listing = some(dataset.problems, 20, "\n  ")
        log.warning(f"Left out {count(len(dataset.problems), 'unusable image')}:\n  {listing}")
    if reason := why_unusable(dataset):
        raise UserError(reason)
    return dataset


def why_unusable(dataset: Dataset) -> str | None:
    """The reason, if there is one, not to go on with a data set."""
    total = len(dataset.problems) + len(dataset.samples)
    if too_many_unusable(len(dataset.problems), total):
        return (
            f"{len(dataset.problems):,} of the {count(total, 'image')} in {dataset.path} cannot be"
            f" used. Mend or remove them; 'yolov3 check' lists all. The first:"
            f" {dataset.problems[0]}"
        )
    if not any(sample.counted.any() for sample in dataset.samples):
        return (
            f"{dataset.path} has no boxes in its {count(len(dataset.samples), 'labelled image')}."
            " Label some objects, and check that the labels lie with their pictures."
        )
    return None


def too_many_unusable(unusable: int, total: int) -> bool:
    """Whether the unusable images are more than an accident or two."""
    return unusable > min(total / 2, max(_TOLERATED_IMAGES, _TOLERATED_SHARE * total))


def _sample(label: Label, class_ids: dict[str, int], remarks: _Remarks) -> Sample:
    if label.problem:
        raise UserError(label.problem)
    header = read_header(label.image)
    marks = list({(mark.name, *mark.box): mark for mark in label.marks}.values())
    boxes = _in_upright_pixels(label, marks, header, remarks)
    inside = clip(boxes, header.size)
    has_area = sides(inside).min(axis=1) > 0
    _refuse_misplaced(label, marks, boxes, inside, header)

    kept = [i for i, mark in enumerate(marks) if has_area[i] and mark.name in class_ids]
    if len(kept) < len(label.marks):
        dropped: _Remarks = {
            _REPEATED: [label.source] * (len(label.marks) - len(marks)),
            _EMPTY: [place(label.source, marks[i].line) for i in np.flatnonzero(~has_area)],
            _OTHER_CLASS: [mark.name for mark in marks if mark.name not in class_ids],
        }
        for remark, cases in dropped.items():
            if cases:
                remarks[remark] += cases
    if label.by_model:
        remarks[_BY_MODEL].append(label.image)
    return Sample(
        image=label.image,
        size=header.size,
        boxes=inside[kept],
        class_ids=np.array([class_ids[marks[i].name] for i in kept], int),
        difficult=np.array([marks[i].difficult for i in kept], bool),
        crowd=np.array([marks[i].crowd for i in kept], bool),
        by_model=label.by_model,
    )


def _in_upright_pixels(label: Label, marks: list[Mark], header: Header, remarks: _Remarks) -> Array:
    boxes = as_boxes([mark.box for mark in marks])
    if label.in_fractions:
        boxes *= np.array(header.size * 2, np.float32)
    # Only a quarter turn of an oblong picture shows in the declared size which frame is meant.
    size_tells = header.orientation >= 5 and header.size[0] != header.size[1]
    if size_tells and label.declared_size == header.size[::-1]:
        return boxes_upright(boxes, header)
    if label.declared_size not in (None, header.size):
        remarks[_OTHER_SIZE].append(label.source)
    if marks and header.orientation > 1 and not (size_tells and label.declared_size == header.size):
        remarks[_TAKEN_UPRIGHT].append(label.image)
    return boxes


def _refuse_misplaced(
    label: Label, marks: list[Mark], boxes: Array, inside: Array, header: Header
) -> None:
    """Refuse labels that cannot be meant for this picture as it is."""
    width, height = header.size
    resized = label.declared_size not in (None, header.size, (height, width))
    for mark, (x1, y1, x2, y2), visible in zip(marks, boxes.tolist(), inside.tolist(), strict=True):
        overhang = max(x2 / width, y2 / height) - 1
        if x2 < x1 or y2 < y1:
            cause = "has a negative width or height."
        elif x1 == x2 or y1 == y2:
            continue
        elif not label.in_fractions and max(mark.box) <= 1 and any(value % 1 for value in mark.box):
            cause = "looks like fractions, but this format holds pixels."
        elif overhang > 0.05 and (resized or visible[0] == visible[2] or visible[1] == visible[3]):
            cause = (
                f"lies outside {label.image.name}, which is {width}x{height}. Was the picture"
                " resized or turned after labelling?"
            )
        else:
            continue
        box = ", ".join(f"{value:g}" for value in mark.box)
        raise UserError(f"{place(label.source, mark.line)}: the box {box} {cause}")


def _lookalikes(classes: Sequence[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for name in classes:
        groups[plain_name(name)].append(name)
    return [names for names in groups.values() if len(names) > 1]
