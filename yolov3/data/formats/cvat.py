"""CVAT's XML for images: one file for a task or a whole project."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lxml import etree

from yolov3.data.annotations import Annotation, Box, ImageRecord, RawDataset, location
from yolov3.data.formats import shapes
from yolov3.data.formats.base import Format
from yolov3.data.formats.merging import join_files
from yolov3.data.formats.parsing import malformed_xml, refuse_entities, start_of
from yolov3.data.layout.folder import DataFolder
from yolov3.data.limits import MAX_INDEX_BYTES
from yolov3.data.split_names import split_mentioned
from yolov3.support.errors import UserError
from yolov3.support.files import read_bytes
from yolov3.support.messages import some
from yolov3.support.name_files import clean_name

_WITHOUT_AREA = ("tag", "points", "polyline", "skeleton")


def accepts(file: Path) -> bool:
    start = start_of(file, ".xml")
    return bool(re.search(rb"<annotations[\s>]", start[:4096])) and b"<annotation>" not in start


def find(files: Sequence[Path], folder: DataFolder) -> list[Path]:
    xml = [path for path in files if path.suffix.lower() == ".xml"]
    # To open every file of a VOC set twice would be slow.
    if xml and not accepts(xml[0]):
        xml = [path for path in xml if not folder.has_image_for(path)]
    return list(filter(accepts, xml))


def read(files: Sequence[Path], folder: DataFolder) -> RawDataset:
    return join_files([_read_file(file, folder) for file in files])


FORMAT = Format("CVAT XML", find, read, accepts)


def _read_file(file: Path, folder: DataFolder) -> RawDataset:
    raw_dataset = RawDataset(folder.path, [])
    file_split, task_subset = folder.split_of_file(file), ""
    names, subsets = [], set()
    skipped: list[tuple[str, Path]] = []
    for element in _top_elements(file):
        if element.tag == "track":
            raise UserError(
                f"{file} holds tracks, as 'CVAT for video' does. Export it as 'CVAT for images',"
                " with the images."
            )
        if element.tag == "meta":
            raw_dataset.declared_classes = _declared_classes(element)
            task_subset = element.findtext("task/subset") or element.findtext("job/subset") or ""
            continue
        subset = element.get("subset", "")
        split = split_mentioned(subset) or file_split or split_mentioned(task_subset)
        subsets.add(subset)
        names.append(f"{subset}/{element.get('name', '')}".removeprefix("/"))
        record = folder.record_for(element.get("name", ""), file, split, subset)
        _read_shapes(record, element, skipped)
        raw_dataset.records.append(record)
    folder.reconcile(raw_dataset.records, names)
    raw_dataset.notes += shapes.skipped_notes(skipped)
    others = sorted(subset for subset in subsets if subset and not split_mentioned(subset))
    if others and len(subsets) > 1:
        raw_dataset.notes.append(f"These subsets of {file} name no split: {some(others)}")
    return raw_dataset


def _top_elements(file: Path) -> Iterator["etree._Element"]:
    """Yield the elements below the root one by one. A whole tree takes 20 times the file's size."""
    content = io.BytesIO(read_bytes(file, MAX_INDEX_BYTES).lstrip(b" \t\r\n"))
    parser = etree.iterparse(
        content,
        ("start", "end"),
        tag=("annotations", "meta", "image", "track"),
        resolve_entities=False,
        no_network=True,
    )
    try:
        for event, element in parser:
            parent = element.getparent()
            if parent is None:
                refuse_entities(element, file)
            elif event == "end" and parent.tag == "annotations":
                yield element
                element.clear()
    except etree.XMLSyntaxError as error:
        raise malformed_xml(file, error) from error


def _declared_classes(meta: "etree._Element") -> tuple[str, ...] | None:
    """The task's classes in order, without those that cannot be a box, such as joints."""
    names = (
        clean_name(label.findtext("name", ""))
        for label in meta.iterfind(".//labels/label")
        if label.findtext("type") not in _WITHOUT_AREA
    )
    return tuple(dict.fromkeys(filter(None, names))) or None


def _read_shapes(
    record: ImageRecord, image: "etree._Element", skipped: list[tuple[str, Path]]
) -> None:
    record.declared_size = shapes.declared_size(image.get("width"), image.get("height"))
    annotations, groups = [], []
    for shape in image.iterchildren("*"):
        if shape.tag in _WITHOUT_AREA:
            skipped.append((str(shape.tag), record.source))
        elif shape.get("outside") != "1":
            try:
                annotations.append(_annotation(shape))
                group = shape.get("group_id") if shape.tag in ("polygon", "mask") else None
                groups.append(None if group == "0" else group)
            except ValueError as error:
                record.problem = f"{location(record.source, shape.sourceline)}: {error}."
    record.annotations = shapes.join_parts(annotations, groups)


def _annotation(shape: "etree._Element") -> Annotation:
    name, box = shapes.shape_name(shape.get("label")), _box(shape)
    flags = {each.get("name") for each in shape if each.text in ("true", "1")}
    is_crowd = not flags.isdisjoint(("is_crowd", "iscrowd"))
    return Annotation(name, box, shape.sourceline, "difficult" in flags, is_crowd)


def _box(shape: "etree._Element") -> Box:
    def values(*keys: str) -> list[float]:
        return shapes.numbers(map(shape.get, keys))

    (degrees,) = shapes.numbers([shape.get("rotation") or 0])
    match shape.tag:
        case "box":
            box = shapes.around_points(values("xtl", "ytl", "xbr", "ybr"))
            return shapes.around_turned(box, degrees)
        case "polygon":
            return shapes.around_points(re.findall(r"[^,;]+", shape.get("points", "")))
        case "ellipse":
            x, y, a, b = values("cx", "cy", "rx", "ry")
            return shapes.around_ellipse(x, y, a, b, degrees)
        case "mask":
            left, top, width, height = values("left", "top", "width", "height")
            return left, top, left + width, top + height
        case "cuboid":
            corners = [
                f"{axis}{y}{x}{face}" for face in "12" for y in "tb" for x in "lr" for axis in "xy"
            ]
            return shapes.around_points(values(*corners))
    raise ValueError(f"the shape <{shape.tag!s}> is unknown. Draw a box or a polygon")
