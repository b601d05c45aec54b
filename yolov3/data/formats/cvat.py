"""CVAT's XML for images: one file for a task or a whole project."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from yolov3.data.annotations import (
    MAX_INDEX_BYTES,
    Annotation,
    ImageRecord,
    RawDataset,
    place,
    split_named,
)
from yolov3.data.formats import shapes
from yolov3.data.formats.image_search import ImageSearch
from yolov3.support.errors import UserError
from yolov3.support.files import read_bytes
from yolov3.support.messages import some
from yolov3.support.name_files import clean_name

_WITHOUT_AREA = ("tag", "points", "polyline", "skeleton")


def read_cvat(file: Path, search: ImageSearch) -> RawDataset:
    """The labels in one file."""
    raw = RawDataset(search.path, [])
    file_split, task_subset = search.split_of_file(file), ""
    names, subsets = [], set()
    skipped: list[tuple[str, Path]] = []
    for element in _top_elements(file):
        if element.tag == "track":
            raise UserError(
                f"{file} holds tracks, as 'CVAT for video' does. Export it as 'CVAT for images',"
                " with the images."
            )
        if element.tag == "meta":
            raw.declared_classes = _declared_classes(element)
            task_subset = element.findtext("task/subset") or element.findtext("job/subset") or ""
            continue
        subset = element.get("subset", "")
        split = split_named(subset) or file_split or split_named(task_subset)
        subsets.add(subset)
        names.append(f"{subset}/{element.get('name', '')}".removeprefix("/"))
        label = search.label(element.get("name", ""), file, split, subset)
        _fill(label, element, skipped)
        raw.labels.append(label)
    search.settle(raw.labels, names)
    raw.notes += shapes.skipped_notes(skipped)
    if len(subsets) > 1 and (others := sorted(s for s in subsets if s and not split_named(s))):
        raw.notes.append(f"These subsets of {file} name no split: {some(others)}")
    return raw


def _top_elements(file: Path) -> Iterator["etree._Element"]:
    """One at a time, since the whole tree takes twenty times the file's size."""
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
            if (parent := element.getparent()) is None:
                declarations = element.getroottree().docinfo.internalDTD
                if declarations is not None and declarations.entities():
                    raise UserError(f"{file} declares XML entities, so it is refused.")
            elif event == "end" and parent.tag == "annotations":
                yield element
                element.clear()
    except etree.XMLSyntaxError as error:
        raise UserError(f"{place(file, error.lineno)}: malformed XML ({error.msg}).") from error


def _declared_classes(meta: "etree._Element") -> tuple[str, ...] | None:
    """In the task's order, but for labels that cannot be a box, such as a skeleton's joints."""
    names = (
        clean_name(label.findtext("name", ""))
        for label in meta.iterfind(".//labels/label")
        if label.findtext("type") not in _WITHOUT_AREA
    )
    return tuple(dict.fromkeys(filter(None, names))) or None


def _fill(label: ImageRecord, image: "etree._Element", skipped: list[tuple[str, Path]]) -> None:
    label.declared_size = shapes.declared_size(image.get("width"), image.get("height"))
    annotations, groups = [], []
    for shape in image.iterchildren("*"):
        if shape.tag in _WITHOUT_AREA:
            skipped.append((str(shape.tag), label.source))
        elif shape.get("outside") != "1":
            flags = {each.get("name") for each in shape if each.text in ("true", "1")}
            try:
                name, box = shapes.shape_name(shape.get("label")), _box(shape)
            except ValueError as error:
                label.problem = f"{place(label.source, shape.sourceline)}: {error}."
            else:
                is_crowd = not flags.isdisjoint(("is_crowd", "iscrowd"))
                annotations.append(
                    Annotation(name, box, shape.sourceline, "difficult" in flags, is_crowd)
                )
                group = shape.get("group_id") if shape.tag in ("polygon", "mask") else None
                groups.append(None if group == "0" else group)
    label.annotations = shapes.join_parts(annotations, groups)


def _box(shape: "etree._Element") -> shapes.Box:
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
