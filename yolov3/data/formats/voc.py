"""Pascal VOC: one XML file for each image."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from pathlib import Path

from lxml import etree
from lxml.builder import E

from utils.boxes import Size
from yolov3.data.annotations import Annotation, Box, ImageRecord, RawDataset, location
from yolov3.data.formats import cvat, shapes
from yolov3.data.formats.base import Format, Writer, Written
from yolov3.data.formats.checksums import CHECKSUM_KEY, annotations_checksum
from yolov3.data.formats.parsing import is_true, malformed_xml, parse_number, refuse_entities
from yolov3.data.grouping import grouped
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.image_sets import SPLIT_FOLDER
from yolov3.data.layout.pairing import read_pairs
from yolov3.data.limits import MAX_LABEL_BYTES
from yolov3.data.split_names import CVAT_UNSPLIT
from yolov3.support.errors import UserError
from yolov3.support.files import read_bytes
from yolov3.support.name_files import classes_text, clean_name, read_classes

# Not beside the labels, where labelImg leaves a list of its own sample classes.
_CLASS_ORDER = Path("ImageSets/classes.txt")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)


def find(files: Sequence[Path], folder: DataFolder) -> list[Path]:
    """Take every XML file that is not CVAT's, so that a damaged one is reported."""
    xml = [p for p in files if p.suffix.lower() == ".xml" and "ImageSets" not in p.parts]
    of_cvat = set(cvat.find(xml, folder))
    return [path for path in xml if path not in of_cvat]


def read(files: Sequence[Path], folder: DataFolder) -> RawDataset:
    raw_dataset = read_pairs(files, folder, lambda pairs: starmap(read_file, pairs), _named_image)
    if (folder.path / _CLASS_ORDER).is_file():
        raw_dataset.declared_classes = read_classes(folder.path / _CLASS_ORDER)
    return raw_dataset


FORMAT = Format("VOC XML", find, read)


def write(records: Sequence[ImageRecord], classes: Sequence[str], folder: Path) -> Written:
    texts = {folder / _CLASS_ORDER: classes_text(classes)}
    for record in records:
        assert record.declared_size
        texts[folder / "Annotations" / f"{record.image.stem}.xml"] = xml_text(
            record.image, record.declared_size, record.annotations, record.model_labelled
        )
    for split, members in grouped(records, lambda record: record.split or CVAT_UNSPLIT).items():
        stems = [f"{record.image.stem}\n" for record in members]
        texts[folder / SPLIT_FOLDER / f"{split}.txt"] = "".join(stems)
    # Without this file CVAT expects VOC's own classes. Its format has no way to quote a name.
    if not any(":" in name or name.startswith("#") for name in classes):
        texts[folder / "labelmap.txt"] = "".join(f"{name}:::\n" for name in classes)

    annotations = [each for record in records for each in record.annotations]
    crowds = sum(each.crowd for each in annotations)
    rounded = sum(any(value % 1 for value in each.box) for each in annotations)
    return texts, {
        "VOC has no crowd regions: wrote {:,} as difficult objects.": crowds,
        "VOC has boxes in whole pixels only: rounded {:,}.": rounded,
    }


WRITER = Writer(lambda _: "JPEGImages", write)


def xml_text(
    image: Path, size: Size, annotations: Sequence[Annotation], with_checksum: bool = False
) -> str:
    """One image's label file, as labelImg writes it.

    Boxes are rounded to whole pixels, and crowds become difficult objects. `with_checksum` marks
    the labels as a model's.
    """
    annotations = [
        Annotation(each.name, _in_whole_pixels(each.box), difficult=not each.counted)
        for each in annotations
    ]
    # Many readers stop at a missing <pose>, <truncated> or <segmented>, though few use them.
    objects = [
        E.object(
            E.name(annotation.name),
            E.pose("Unspecified"),
            E.truncated("0"),
            E.difficult(str(int(annotation.difficult))),
            E.bndbox(*map(E, _CORNERS, map(str, annotation.box))),
        )
        for annotation in annotations
    ]
    declared = E.size(E.width(str(size[0])), E.height(str(size[1])), E.depth("3"))
    name = _NOT_IN_XML.sub("?", image.name)
    stored = [E(CHECKSUM_KEY, annotations_checksum(annotations))] if with_checksum else []
    root = E.annotation(E.filename(name), *stored, declared, E.segmented("0"), *objects)
    return etree.tostring(root, encoding="unicode", pretty_print=True)


def _in_whole_pixels(box: Box) -> Box:
    """Round each edge. A side that would vanish becomes the pixels that it touches."""

    def edges(low: float, high: float) -> tuple[int, int]:
        if round(low) < round(high):
            return round(low), round(high)
        return math.floor(low), math.ceil(high)

    (x1, x2), (y1, y2) = edges(*box[::2]), edges(*box[1::2])
    return x1, y1, x2, y2


def read_file(path: Path, image: Path) -> ImageRecord:
    """Read one image's label file. A fault in it becomes the record's `problem`."""
    record = ImageRecord(image, path)
    with record.catching_faults():
        root = parse(path)
        record.annotations = [_annotation(element, path) for element in root.iterchildren("object")]
        width, height = root.findtext("size/width"), root.findtext("size/height")
        record.declared_size = shapes.declared_size(width, height)
        stored = root.findtext(CHECKSUM_KEY, "").strip()
        if stored and root.get("verified") != "yes":
            record.model_labelled = stored == annotations_checksum(record.annotations)
    return record


def _named_image(path: Path) -> str:
    """The image's name in `<filename>`. Renaming leaves it stale, so it is the last resort."""
    try:
        return parse(path).findtext("filename", "").strip().replace("\\", "/").rpartition("/")[2]
    except UserError:
        return ""


def parse(path: Path) -> "etree._Element":
    """The <annotation> element of a label file. Any other content raises `UserError`."""
    try:
        root = etree.fromstring(read_bytes(path, MAX_LABEL_BYTES).lstrip(b" \t\r\n"), _PARSER)
    except etree.XMLSyntaxError as error:
        raise malformed_xml(path, error) from error
    refuse_entities(root, path)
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
        raise UserError(
            f"{location(path, line)}: an object has no <{'bndbox' if name else 'name'}>."
        )
    texts = {child.tag: child.text for child in children["bndbox"]}
    x1, y1, x2, y2 = (parse_number(texts.get(tag), f"<{tag}>", path, line) for tag in _CORNERS)
    # Some tools keep the corners in the order that they were dragged.
    box = shapes.in_order(x1, y1, x2, y2)
    # CVAT writes a turned box as it was before the turn, and the angle among its attributes.
    attributes = {
        each.findtext("name", "").strip(): each.findtext("value")
        for each in children.get("attributes", ())
    }
    with suppress(ValueError):  # a user's own attribute of that name need not be a number
        box = shapes.around_turned(box, *shapes.numbers([attributes.get("rotation", 0)]))
    difficult = "difficult" in children and is_true(children["difficult"].text)
    crowd = is_true(attributes.get("is_crowd") or attributes.get("iscrowd"))
    return Annotation(name, box, line, difficult, crowd)
