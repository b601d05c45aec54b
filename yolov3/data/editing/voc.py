"""Edits Pascal VOC files. Poses, parts, attributes and other tools' elements stay."""

from collections.abc import Sequence
from pathlib import Path

from lxml import etree

from utils.boxes import Size
from yolov3.data.annotations import Annotation
from yolov3.data.editing.base import Label, Original, Stored, is_same_box, rewrite
from yolov3.data.editing.label_files import LabelFiles
from yolov3.data.formats import voc
from yolov3.data.formats.checksums import CHECKSUM_KEY

_CORNERS = [f"bndbox/{tag}" for tag in ("xmin", "ymin", "xmax", "ymax")]


class VocEditor(LabelFiles):
    SUFFIX = ".xml"

    def read(self, image: Path) -> Stored:
        if not (file := self.existing_file(image)):
            return Stored()
        record = voc.read_file(file, image)
        objects = [] if record.problem else voc.parse(file).findall("object")
        return Stored(record, [_text_of(each) for each in objects])

    def write(self, image: Path, size: Size, labels: Sequence[Label], by_model: bool) -> None:
        file = self.file_to_write(image)
        annotations = [label.annotation for label in labels]
        ours = etree.fromstring(voc.xml_text(image, size, annotations, with_checksum=by_model))
        for label, element in zip(labels, ours.findall("object"), strict=True):
            if label.original:
                ours.replace(element, _updated(label.original, label.annotation, element))
        # A file that we cannot parse is never replaced: this raises.
        root = _with_objects_of(ours, voc.parse(file)) if file.exists() else ours
        etree.indent(root)
        rewrite(file, _text_of(root) + "\n")


def _updated(original: Original, new: Annotation, ours: "etree._Element") -> "etree._Element":
    """An object as it was read, with whatever has been changed since."""
    element = etree.fromstring(original.text, etree.XMLParser(resolve_entities=False))
    if new.name != original.annotation.name:
        _copy_fields(["name"], ours, element)
    if new.counted != original.annotation.counted:
        _copy_fields(["difficult"], ours, element)
        _zero_attributes(element, "is_crowd", "iscrowd")
    if not is_same_box(new.box, original.annotation.box):
        _copy_fields(_CORNERS, ours, element)
        _zero_attributes(element, "rotation")  # ours is the box around the turned one
    return element


def _zero_attributes(element: "etree._Element", *names: str) -> None:
    """Those of CVAT's attributes that would override an edit."""
    for value in element.iterfind("attributes/attribute/value"):
        if value.getparent().findtext("name", "").strip() in names:
            value.text = "0"


def _with_objects_of(ours: "etree._Element", theirs: "etree._Element") -> "etree._Element":
    """A file's own tree, with our objects, their checksum, and the size that they are for."""
    for element in list(theirs.iterchildren("object", CHECKSUM_KEY)):
        theirs.remove(element)
    _copy_fields(["size/width", "size/height"], ours, theirs)
    theirs.extend(list(ours.iterchildren("object", CHECKSUM_KEY)))
    return theirs


def _copy_fields(paths: Sequence[str], source: "etree._Element", target: "etree._Element") -> None:
    for path in paths:
        element = target
        for tag in path.split("/"):
            child = element.find(tag)
            element = etree.SubElement(element, tag) if child is None else child
        element.text = source.findtext(path)


def _text_of(element: "etree._Element") -> str:
    return str(etree.tostring(element, encoding="unicode", with_tail=False))
