"""Lists of one image a line, as `2007_train.txt` is: `path x1,y1,x2,y2,class x1,y1,...`."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from yolov3.data import yolo_text
from yolov3.data.dataset import Sample
from yolov3.data.images import PICTURE_SUFFIXES
from yolov3.data.labels import (
    MAX_INDEX_BYTES,
    Label,
    Labelling,
    Mark,
    class_name,
    parse_number,
    split_named,
)
from yolov3.data.paths import Finder, relative
from yolov3.errors import UserError
from yolov3.files import read_lines, write_text

_ENDINGS = "|".join(map(re.escape, PICTURE_SUFFIXES))
# A path may hold spaces, so it runs to the last picture ending, or else to the first box.
_LINE = re.compile(rf'"?(.+(?:{_ENDINGS}))"?(\s.*)?', re.IGNORECASE)
_BOX_START = re.compile(r"\s(?=-?[\d.]+,)")


def read_list(
    path: Path, classes: Sequence[str] | None, split: str | None, bases: Sequence[Path] = ()
) -> Labelling:
    """One list. Where no line has boxes, it is Darknet's kind, with a label file for each image."""
    lines = [(number, *_split_line(text)) for number, text in read_lines(path, MAX_INDEX_BYTES)]
    finder = Finder()
    images = [finder.find(written, (*bases, path.parent, Path())) for _, written, _ in lines]
    if lines and not any(images) and not any(_LINE.fullmatch(written) for _, written, _ in lines):
        raise UserError(
            f"{path}, line {lines[0][0]}: '{lines[0][1][:60]}' is not a picture's path. If this is"
            " an id list from ImageSets, name the data set's folder instead, or the"
            " 2007_train.txt that voc_annotation.py writes."
        )
    label_files = {}
    if not any(boxes for _, _, boxes in lines):
        label_files = {image: yolo_text.label_file_for(image, finder) for image in images if image}

    labelling = Labelling(path, [], classes, numbered=True)
    has_label_files = any(label_files.values())
    for (number, written, boxes), image in zip(lines, images, strict=True):
        if image is None:
            problem = f"{path}, line {number}: there is no picture {written}."
            label = Label(path.parent / written, path, problem=problem)
        elif not has_label_files:
            label = _label(image, boxes, classes, path, number)
        elif label_file := label_files[image]:
            label = yolo_text.read_label(label_file, image, classes)
        else:
            labelling.unlabelled.append(image)
            continue
        label.split = split
        labelling.labels.append(label)
    return labelling


def sibling_lists(path: Path) -> dict[str | None, Path]:
    """The lists that go together: a training list brings its `val` and `test` along."""
    if (split := split_named(path.stem)) != "train":
        return {split: path}
    lists: dict[str | None, Path] = {"train": path}
    for other, word in (("val", "valid"), ("val", "val"), ("test", "test")):
        name = re.sub(r"train(ing|val)?(?!.*train)", word, path.name, flags=re.IGNORECASE)
        if path.with_name(name).is_file():
            lists[other] = path.with_name(name)
    return lists


def write_list(path: Path, samples: Sequence[Sample]) -> None:
    """Write the objects that count, in whole pixels where they are whole, as other tools expect."""
    folders = {
        each: relative(each / "_", path.parent)[:-1] for each in {s.image.parent for s in samples}
    }
    lines = []
    for sample in samples:
        rows = np.column_stack([sample.boxes, sample.class_ids])[sample.counted]
        boxes = (",".join(f"{value:g}" for value in row) for row in rows.tolist())
        lines.append(" ".join([folders[sample.image.parent] + sample.image.name, *boxes]) + "\n")
    write_text(path, "".join(lines))


def listed_images(path: Path) -> list[str]:
    """The image paths of a list, as written."""
    return [_split_line(text)[0] for _, text in read_lines(path, MAX_INDEX_BYTES)]


def _split_line(text: str) -> tuple[str, str]:
    if match := _LINE.fullmatch(text):
        return match[1], (match[2] or "").strip()
    written, *boxes = _BOX_START.split(text, maxsplit=1)
    return written.strip(), "".join(boxes)


def _label(image: Path, boxes: str, classes: Sequence[str] | None, path: Path, line: int) -> Label:
    marks = []
    try:
        for word in re.sub(r",\s+", ",", boxes).split():
            if len(values := word.split(",")) != 5:
                raise UserError(f"{path}, line {line}: '{word[:60]}' is not 'x1,y1,x2,y2,class'.")
            x1, y1, x2, y2 = (
                parse_number(value, "a coordinate", path, line) for value in values[:4]
            )
            marks.append(Mark(class_name(values[4], classes, path, line), (x1, y1, x2, y2), line))
    except UserError as error:
        return Label(image, path, problem=str(error))
    return Label(image, path, marks)
