"""Pascal VOC: one XML file an image, and the id lists of `ImageSets/Main`."""

import re
from collections.abc import Sequence
from pathlib import Path

from lxml import etree
from lxml.builder import E

from utils.boxes import Size
from yolov3.data.annotations import (
    MAX_LABEL_BYTES,
    Annotation,
    ImageRecord,
    parse_number,
    place,
    seal_of_annotations,
)
from yolov3.data.formats.shapes import in_order
from yolov3.support.errors import UserError
from yolov3.support.files import read_bytes
from yolov3.support.name_files import clean_name

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SEAL_TAG = "model_labelled"
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)


def read_label(path: Path, image: Path) -> ImageRecord:
    """One image's objects."""
    try:
        root = _parse(path)
        annotations = [_annotation(element, path) for element in root.iterchildren("object")]
    except UserError as error:
        return ImageRecord(image, path, problem=str(error))
    try:
        width, height = (
            round(float(root.findtext(f"size/{tag}", ""))) for tag in ("width", "height")
        )
    except (ValueError, OverflowError):
        width = height = 0
    size = (width, height) if min(width, height) > 0 else None
    sealed = root.get("verified") != "yes" and root.findtext(_SEAL_TAG, "").strip()
    model_labelled = bool(sealed) and sealed == seal_of_annotations(annotations)
    return ImageRecord(image, path, annotations, declared_size=size, model_labelled=model_labelled)


def named_image(path: Path) -> str:
    """The file name in `<filename>`, which goes stale, so it is the last thing to go by."""
    try:
        return _parse(path).findtext("filename", "").strip().replace("\\", "/").rpartition("/")[2]
    except UserError:
        return ""


def xml_text(
    image: Path, size: Size, annotations: Sequence[Annotation], model_labelled: bool = False
) -> str:
    """One image's labels as labelImg writes them."""
    objects = [
        E.object(
            E.name(annotation.name),
            E.difficult(str(int(annotation.difficult))),
            E.bndbox(
                *(E(tag, f"{value:g}") for tag, value in zip(_CORNERS, annotation.box, strict=True))
            ),
        )
        for annotation in annotations
    ]
    declared = E.size(E.width(str(size[0])), E.height(str(size[1])), E.depth("3"))
    name = _NOT_IN_XML.sub("?", image.name)
    sealed = [E(_SEAL_TAG, seal_of_annotations(annotations))] if model_labelled else []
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


def _annotation(element: "etree._Element", path: Path) -> Annotation:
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
    return Annotation(name, in_order(x1, y1, x2, y2), line, difficult)
