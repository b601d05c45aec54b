"""Pascal VOC: one XML file an image."""

import re
from collections.abc import Sequence
from itertools import starmap
from pathlib import Path

from lxml import etree
from lxml.builder import E

from utils.boxes import Size
from yolov3.data.annotations import Annotation, ImageRecord, RawDataset, location
from yolov3.data.formats import cvat, shapes
from yolov3.data.formats.base import Format, Writer
from yolov3.data.formats.checksums import CHECKSUM_KEY, annotations_checksum
from yolov3.data.formats.parsing import malformed_xml, parse_number, refuse_entities
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.image_sets import SPLIT_FOLDER
from yolov3.data.layout.pairing import read_pairs
from yolov3.data.limits import MAX_LABEL_BYTES
from yolov3.support.errors import UserError
from yolov3.support.files import read_bytes, write_texts
from yolov3.support.name_files import classes_text, clean_name, read_classes

# Not beside the labels, where labelImg leaves a list of its own sample classes.
_CLASS_ORDER = Path("ImageSets/classes.txt")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)


def find(files: Sequence[Path], folder: DataFolder) -> list[Path]:
    """Any XML but CVAT's, so that a damaged file is named."""
    xml = [p for p in files if p.suffix.lower() == ".xml" and "ImageSets" not in p.parts]
    of_cvat = set(cvat.find(xml, folder))
    return [path for path in xml if path not in of_cvat]


def read(files: Sequence[Path], folder: DataFolder) -> RawDataset:
    raw_dataset = read_pairs(files, folder, lambda pairs: starmap(_record, pairs), _named_image)
    if (folder.path / _CLASS_ORDER).is_file():
        raw_dataset.declared_classes = read_classes(folder.path / _CLASS_ORDER)
    return raw_dataset


FORMAT = Format("VOC XML", find, read)


def write(records: Sequence[ImageRecord], classes: Sequence[str], folder: Path) -> list[str]:
    texts, crowds = {folder / _CLASS_ORDER: classes_text(classes)}, 0
    for record in records:
        assert record.declared_size
        crowds += sum(each.crowd for each in record.annotations)
        annotations = [e._replace(difficult=not e.counted, crowd=False) for e in record.annotations]
        texts[folder / "Annotations" / f"{record.image.stem}.xml"] = xml_text(
            record.image, record.declared_size, annotations, record.model_labelled
        )
    for split in {record.split for record in records} - {None}:
        stems = [f"{record.image.stem}\n" for record in records if record.split == split]
        texts[folder / SPLIT_FOLDER / f"{split}.txt"] = "".join(stems)
    write_texts(texts)
    return [f"VOC has no crowd regions: wrote {crowds:,} as difficult objects."] if crowds else []


WRITER = Writer(lambda _: "JPEGImages", write)


def xml_text(
    image: Path, size: Size, annotations: Sequence[Annotation], with_checksum: bool = False
) -> str:
    """One image's labels as labelImg writes them. A checksum tells that they are a model's."""
    objects = [
        E.object(
            E.name(annotation.name),
            E.difficult(str(int(annotation.difficult))),
            E.bndbox(
                *(
                    E(tag, f"{value:.10g}")
                    for tag, value in zip(_CORNERS, annotation.box, strict=True)
                )
            ),
        )
        for annotation in annotations
    ]
    declared = E.size(E.width(str(size[0])), E.height(str(size[1])), E.depth("3"))
    name = _NOT_IN_XML.sub("?", image.name)
    stored = [E(CHECKSUM_KEY, annotations_checksum(annotations))] if with_checksum else []
    root = E.annotation(E.filename(name), *stored, declared, *objects)
    return etree.tostring(root, encoding="unicode", pretty_print=True)


def _record(path: Path, image: Path) -> ImageRecord:
    try:
        root = _parse(path)
        annotations = [_annotation(element, path) for element in root.iterchildren("object")]
    except UserError as error:
        return ImageRecord(image, path, problem=str(error))
    size = shapes.declared_size(root.findtext("size/width"), root.findtext("size/height"))
    stored = root.get("verified") != "yes" and root.findtext(CHECKSUM_KEY, "").strip()
    model_labelled = bool(stored) and stored == annotations_checksum(annotations)
    return ImageRecord(image, path, annotations, declared_size=size, model_labelled=model_labelled)


def _named_image(path: Path) -> str:
    """The file name in `<filename>`, which goes stale, so it is the last thing to go by."""
    try:
        return _parse(path).findtext("filename", "").strip().replace("\\", "/").rpartition("/")[2]
    except UserError:
        return ""


def _parse(path: Path) -> "etree._Element":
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
    flag = children["difficult"].text if "difficult" in children else None
    difficult = (flag or "").strip().lower() in ("1", "1.0", "true")
    # Some tools keep the corners in the order that they were dragged.
    return Annotation(name, shapes.in_order(x1, y1, x2, y2), line, difficult)
