"""Lists of one image a line, as `2007_train.txt` is: `path x1,y1,x2,y2,class x1,y1,...`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from yolov3.data.annotations import (
    MAX_INDEX_BYTES,
    Annotation,
    ImageRecord,
    RawDataset,
    class_name,
    parse_number,
    split_named,
)
from yolov3.data.dataset import Sample
from yolov3.data.formats import yolo_text
from yolov3.data.formats.class_files import name_classes, put_names
from yolov3.data.formats.paths import Finder, relative
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError
from yolov3.support.files import read_lines

_ENDINGS = "|".join(map(re.escape, IMAGE_SUFFIXES))
# A path may hold spaces, so it runs to the last image ending, or else to the first box.
_LINE = re.compile(rf'"?(.+(?:{_ENDINGS}))"?(\s.*)?', re.IGNORECASE)
_BOX_START = re.compile(r"\s(?=-?[\d.]+,)")


def read_lists(
    path: Path, given: Sequence[str] | None, own: Sequence[str] | None = None
) -> RawDataset:
    """A list and those that go with it. Without `own` classes, they are looked for nearby."""
    whole, finder = RawDataset(path, [], own), Finder()
    for split, file in _sibling_lists(path).items():
        part = read_list(file, own, split, finder=finder)
        whole.labels += part.labels
        whole.unlabelled += part.unlabelled
    if own is None:
        name_classes(whole, path.parent, given)
    return whole


def read_list(
    path: Path,
    classes: Sequence[str] | None,
    split: str | None,
    bases: Sequence[Path] = (),
    finder: Finder | None = None,
    keypoint_values: int = 0,
) -> RawDataset:
    """One list. Where no line has boxes, it is Darknet's kind, with a label file for each image.

    Lists that go together share a `finder`, so that their stale paths cannot meet in one image.
    """
    lines = _lines(path)
    finder = finder or Finder()
    images = [finder.claim(written, (*bases, path.parent, Path())) for _, written, _ in lines]
    if lines and not any(images) and not any(_LINE.fullmatch(written) for _, written, _ in lines):
        raise UserError(
            f"{path}, line {lines[0][0]}: '{lines[0][1][:60]}' is not an image's path. If this is"
            " an id list from ImageSets, name the data set's folder instead, or the"
            " 2007_train.txt that voc_annotation.py writes."
        )
    label_files = {}
    if not any(boxes for _, _, boxes in lines):
        label_files = {image: yolo_text.label_file_for(image, finder) for image in images if image}

    raw = RawDataset(path, [], classes, numbered=True)
    pairs = [(file, image) for image, file in label_files.items() if file]
    from_files = {label.image: label for label in yolo_text.read_labels(pairs, keypoint_values)}
    for (number, written, boxes), image in zip(lines, images, strict=True):
        if image is None:
            hint = " Is the list saved as UTF-8?" * (not written.isprintable())
            problem = f"{path}, line {number}: there is no image {written}.{hint}"
            label = ImageRecord(path.parent / written, path, problem=problem)
        elif image in from_files:
            label = replace(from_files[image])
            put_names(label, classes)
        elif from_files:
            raw.unlabelled.append(image)
            continue
        else:
            label = _label(image, boxes, classes, path, number)
        label.split = split
        raw.labels.append(label)
    return raw


def _sibling_lists(path: Path) -> dict[str | None, Path]:
    """The lists that go together: a training list brings its `val` and `test` along."""
    if (split := split_named(path.stem)) != "train":
        return {split: path}
    lists: dict[str | None, Path] = {"train": path}
    pattern = re.compile(r"train(ing|val)?(?!.*train)", re.IGNORECASE)
    for word in ("validation", "valid", "val", "testing", "test"):
        if found := Finder().existing(path.with_name(pattern.sub(word, path.name))):
            lists[split_named(word)] = found
    return lists


def list_text(path: Path, samples: Sequence[Sample]) -> str:
    """The objects that count, in whole pixels where they are whole, as other tools expect."""
    folders = {
        each: relative(each / "_", path.parent)[:-1] for each in {s.image.parent for s in samples}
    }
    lines = []
    for sample in samples:
        rows = np.column_stack([sample.boxes, sample.class_ids])[sample.counted]
        boxes = (",".join(f"{value:g}" for value in row) for row in rows.tolist())
        lines.append(" ".join([folders[sample.image.parent] + sample.image.name, *boxes]) + "\n")
    return "".join(lines)


def listed_images(path: Path) -> list[str]:
    """The image paths of a list, as written."""
    return [written for _, written, _ in _lines(path)]


def _lines(path: Path) -> list[tuple[int, str, str]]:
    # A file's name need not be UTF-8, and is listed as the bytes that it is.
    lines = read_lines(path, MAX_INDEX_BYTES, "surrogateescape")
    return [(number, *_split_line(text)) for number, text in lines]


def _split_line(text: str) -> tuple[str, str]:
    if match := _LINE.fullmatch(text):
        return match[1], (match[2] or "").strip()
    written, *boxes = _BOX_START.split(text, maxsplit=1)
    return written.strip(), "".join(boxes)


def _label(
    image: Path, boxes: str, classes: Sequence[str] | None, path: Path, line: int
) -> ImageRecord:
    annotations = []
    try:
        for word in re.sub(r",\s+", ",", boxes).split():
            if len(values := word.split(",")) != 5:
                raise UserError(f"{path}, line {line}: '{word[:60]}' is not 'x1,y1,x2,y2,class'.")
            x1, y1, x2, y2 = (
                parse_number(value, "a coordinate", path, line) for value in values[:4]
            )
            annotations.append(
                Annotation(class_name(values[4], classes, path, line), (x1, y1, x2, y2), line)
            )
    except UserError as error:
        return ImageRecord(image, path, problem=str(error))
    return ImageRecord(image, path, annotations)
