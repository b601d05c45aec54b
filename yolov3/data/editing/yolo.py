"""Edits YOLO text labels and their class lists. Keypoints stay, and a polygon follows its box."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from utils.boxes import Size, centres, sides
from yolov3.data.annotations import Box, ImageRecord
from yolov3.data.editing.base import Label, Original, Stored, is_same_box, rewrite
from yolov3.data.editing.label_files import LabelFiles
from yolov3.data.formats import shapes, yolo_text
from yolov3.data.formats.parsing import mentions
from yolov3.data.layout.class_files import (
    CLASSES_FILE,
    apply_class_list,
    class_files_in,
    classes_in,
)
from yolov3.data.limits import MAX_LABEL_BYTES
from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE, read_bytes, read_lines
from yolov3.support.messages import some
from yolov3.support.name_files import classes_text, read_classes


class YoloEditor(LabelFiles):
    SUFFIX = ".txt"

    def __init__(
        self,
        root: Path,
        records: Sequence[ImageRecord],
        classes: Sequence[str],
        config: Path | None,
    ) -> None:
        """`classes` are the set's, and `config` is the `data.yaml` that names them, if one does."""
        super().__init__(root, records)
        self._classes, self._config = tuple(classes), config
        self._has_keypoints = bool(config and mentions(config, b"kpt_shape"))
        self._numberings: dict[Path, tuple[str, ...]] = {}
        self._folders_with_list: set[Path] = set()

    def read(self, image: Path) -> Stored:
        if not (file := self.existing_file(image)):
            return Stored()
        lines = [text for _, text in read_lines(file, MAX_LABEL_BYTES, "replace")]
        longest = max((len(line.split()) for line in lines), default=5)
        (record,) = yolo_text.read_records([(file, image)], (longest - 5) * self._has_keypoints)
        apply_class_list([record], self._numbering(file, image))
        return Stored(record, lines)

    def write(self, image: Path, size: Size, labels: Sequence[Label], by_model: bool) -> None:
        file, annotations = self.file_to_write(image), [label.annotation for label in labels]
        if not all(each.counted for each in annotations):
            raise UserError("YOLO labels cannot mark an object as difficult.")
        names = dict.fromkeys(each.name for each in annotations)
        if lacking := [name for name in names if name not in self._numbering(file, image)]:
            if by_model:
                raise UserError(
                    f"{image} gets no label: its folder's class list lacks {some(lacking)}."
                )
            self._add_classes(lacking, file, image)
        numbering = self._numbering(file, image)
        if file.parent not in self._folders_with_list and not class_files_in(file.parent):
            rewrite(file.parent / "classes.txt", classes_text(numbering))  # where labelImg looks
        self._folders_with_list.add(file.parent)
        ours = yolo_text.label_text(size, annotations, numbering, with_checksum=by_model)
        lines = [
            _updated(original, annotation.box, size, line) if original else line
            for (annotation, original), line in zip(labels, ours.splitlines(), strict=True)
        ]
        rewrite(file, "".join(f"{line}\n" for line in lines))

    def _numbering(self, file: Path, image: Path) -> tuple[str, ...]:
        """The class list by which a label file is read."""
        if self._config:
            return self._classes
        if (folder := file.parent) not in self._numberings:
            above = [each for each in folder.parents if each.is_relative_to(self.root)]
            lists = map(classes_in, [folder, image.parent, *above])
            self._numberings[folder] = next(filter(None, lists), self._classes)
        return self._numberings[folder]

    def _add_classes(self, names: Sequence[str], file: Path, image: Path) -> None:
        """At the end of the list as it is now on disk, so that no class changes its number."""
        self._numberings.clear()
        old = self._numbering(file, image)
        new = tuple(dict.fromkeys([*old, *names]))
        lists = [
            path
            for path in class_files_in(file.parent)
            if path.name != CLASSES_FILE and read_classes(path) == old
        ]
        if self._config:
            rewrite(self._config, _config_with(new, self._config, len(old)))
            self._classes = new
        for path in lists or [file.parent / "classes.txt"] * (not self._config):
            rewrite(path, classes_text(new))
        self._numberings.clear()


def _updated(original: Original, box: Box, size: Size, ours: str) -> str:
    """A line as it was read, with its new class and, if that has changed, its new box."""
    class_id, *box_words = ours.split()
    words, old = original.text.split()[1:], np.array(original.annotation.box)
    if is_same_box(box, tuple(old * (size * 2))):
        return " ".join([class_id, *words])
    is_polygon = len(words) > 4 and len(words) % 2 == 0 and shapes.around_points(words) == (*old,)
    if not is_polygon:
        return " ".join([class_id, *box_words, *words[4:]])
    new = np.divide(box, size * 2)
    shares = (np.array(words, float).reshape(-1, 2) - centres(old)) / np.maximum(sides(old), 1e-9)
    points = centres(new) + shares * sides(new)
    return " ".join([class_id, *(f"{value:.6f}" for value in points.ravel())])


def _config_with(classes: Sequence[str], config: Path, known: int) -> str:
    """A `data.yaml` that had `known` names, with all of `classes`. The rest stays as written."""
    text = read_bytes(config, MEGABYTE).decode("utf-8-sig", "replace")
    document = None if config.suffix.lower() == ".data" else yaml.compose(text, yaml.BaseLoader)
    nodes = {key.value.lower(): node for key, node in document.value} if document else {}
    names = nodes.get("names")
    if not isinstance(names, yaml.CollectionNode) or len(names.value) != known:
        raise UserError(f"Add {some(classes[known:])} to the names in {config}, and start again.")

    is_numbered = isinstance(names, yaml.MappingNode)
    last = names.value[-1][1] if is_numbered else names.value[-1]
    added = ""
    for number, name in list(enumerate(classes))[known:]:
        start = ", " if names.flow_style else "\n" + " " * _indent(text, last)
        marker = f"{number}: " if is_numbered else "" if names.flow_style else "- "
        added += start + marker + json.dumps(name, ensure_ascii=False)
    edits = [(last.end_mark.index, last.end_mark.index, added)]
    if count := nodes.get("nc") or nodes.get("classes"):
        edits.append((count.start_mark.index, count.end_mark.index, str(len(classes))))
    for first, end, new in sorted(edits, reverse=True):
        text = text[:first] + new + text[end:]
    return text


def _indent(text: str, node: yaml.Node) -> int:
    line = text[node.start_mark.index - node.start_mark.column :]
    return len(line) - len(line.lstrip(" "))
