"""Pascal VOC: one XML file an image, and the id lists of `ImageSets/Main`."""

import re
from collections.abc import Sequence
from pathlib import Path

from lxml import etree
from lxml.builder import E

from utils.boxes import Size
from yolov3.data.labels import (
    MAX_LABEL_BYTES,
    Label,
    Mark,
    parse_number,
    place,
    seal_of_marks,
)
from yolov3.data.shapes import in_order
from yolov3.errors import UserError
from yolov3.files import read_bytes
from yolov3.name_files import clean_name

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SEAL_TAG = "model_labelled"
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)


def read_label(path: Path, image: Path) -> Label:
    """One image's objects."""
    try:
        root = _parse(path)
        marks = [_mark(element, path) for element in root.iterchildren("object")]
    except UserError as error:
        return Label(image, path, problem=str(error))
    try:
        width, height = (
            round(float(root.findtext(f"size/{tag}", ""))) for tag in ("width", "height")
        )
    except (ValueError, OverflowError):
        width = height = 0
    size = (width, height) if min(width, height) > 0 else None
    sealed = root.get("verified") != "yes" and root.findtext(_SEAL_TAG, "").strip()
    by_model = bool(sealed) and sealed == seal_of_marks(marks)
    return Label(image, path, marks, declared_size=size, by_model=by_model)


def named_image(path: Path) -> str:
    """The file name in `<filename>`, which goes stale, so it is the last thing to go by."""
    try:
        return _parse(path).findtext("filename", "").strip().replace("\\", "/").rpartition("/")[2]
    except UserError:
        return ""


def xml_text(image: Path, size: Size, marks: Sequence[Mark], by_model: bool = False) -> str:
    """One image's labels as labelImg writes them."""
    objects = [
        E.object(
            E.name(mark.name),
            E.difficult(str(int(mark.difficult))),
            E.bndbox(
                *(E(tag, f"{value:g}") for tag, value in zip(_CORNERS, mark.box, strict=True))
            ),
        )
        for mark in marks
    ]
    declared = E.size(E.width(str(size[0])), E.height(str(size[1])), E.depth("3"))
    name = _NOT_IN_XML.sub("?", image.name)
    sealed = [E(_SEAL_TAG, seal_of_marks(marks))] if by_model else []
    root = E.annotation(E.filename(name), *sealed, declared, *objects)
    return etree.tostring(root, encoding="unicode", pretty_print=True)


def _parse(path: Path) -> "etree._Element":
    try:
        root = etree.fromstring(read_bytes(path, MAX_LABEL_BYTES).lstrip(b" \t\r\n"), _PARSER)
    except etree.XMLSyntaxError as error:
        raise UserError(f"{place(path, error.lineno)}: malformed XML ({error.msg}).") from error
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise UserError(f"{path} declares XML entities, which no label file needs. It is refused.")
    if root.tag != "annotation":
        raise UserError(
            f"{path} is not a Pascal VOC file: it begins <{root.tag}>, not <annotation>."
        )
    return root


def _mark(element: "etree._Element", path: Path) -> Mark:
    line = element.sourceline
    children = {child.tag: child for child in element}
    name = clean_name(children["name"].text or "") if "name" in children else ""
    if not name or "bndbox" not in children:
        raise UserError(f"{place(path, line)}: an object has no <{'bndbox' if name else 'name'}>.")
    texts = {child.tag: child.text for child in children["bndbox"]}
    x1, y1, x2, y2 = (parse_number(texts.get(tag), f"<{tag}>", path, line) for tag in _CORNERS)
    flag = children["difficult"].text if "difficult" in children else None
    difficult = (flag or "").strip().lower() in ("1", "1.0", "true")
    # Some tools keep the corners in the order that they were dragged.
    return Mark(name, in_order(x1, y1, x2, y2), line, difficult)
