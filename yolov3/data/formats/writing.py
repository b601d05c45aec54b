"""Writes a data set in another format, into a new folder."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeAlias

from yolov3.data.annotations import Annotation, ImageRecord
from yolov3.data.dataset import UNSPLIT, Dataset, Sample
from yolov3.data.formats import coco, voc, yolo_config
from yolov3.data.layout.paths import folded
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError
from yolov3.support.files import numbered
from yolov3.support.messages import count, log, progress

LabelFormat: TypeAlias = Literal["voc", "yolo", "coco"]

WRITERS = {"voc": voc.WRITER, "yolo": yolo_config.WRITER, "coco": coco.WRITER}

# What some system's file names, or a list of them, cannot hold.
_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff<>:"/\\|?*]|^[\s.]+|\s+$')
_LONGEST_STEM = 60  # characters, of up to four bytes


def write_dataset(dataset: Dataset, label_format: LabelFormat, out: Path) -> None:
    """Copy the images and write their labels, all or nothing. It says what the format loses."""
    writer, records = WRITERS[label_format], list[ImageRecord]()
    # As a label's name, `classes` would be taken for the class list.
    stems, renamed = {"classes"}, 0
    with _new_folder(out) as folder:
        for split, samples in dataset.splits.items():
            (images := folder / writer.image_folder(split)).mkdir(parents=True, exist_ok=True)
            for sample in progress(samples, f"Copying {split}", "image"):
                name = next(n for n in _names(sample.image) if folded(n.stem) not in stems)
                stems.add(folded(name.stem))
                renamed += name.stem != sample.image.stem
                shutil.copyfile(sample.image, images / name)
                records.append(_record(sample, images / name, split, dataset.classes))
        losses = writer.write(records, dataset.classes, folder)
    if renamed:
        log.info(f"Renamed {count(renamed, 'image')}, so that each has a plain name of its own.")
    for loss in losses:
        log.warning(loss)


def require_new_folder(out: Path) -> None:
    if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} exists. Give --out a new folder.")


def _names(image: Path) -> Iterator[Path]:
    has_suffix = image.suffix.lower() in IMAGE_SUFFIXES
    stem = _UNPORTABLE.sub("_", image.stem if has_suffix else image.name)
    stem = stem if len(stem.encode()) <= 4 * _LONGEST_STEM else stem[:_LONGEST_STEM]
    return numbered(Path(stem + (image.suffix if has_suffix else ".jpg")))


def _record(sample: Sample, image: Path, split: str, classes: tuple[str, ...]) -> ImageRecord:
    boxes = map(tuple, sample.boxes.astype(float).round(3).tolist())
    columns = sample.class_ids, boxes, sample.difficult.tolist(), sample.crowd.tolist()
    annotations = [
        Annotation(classes[i], box, None, *flags) for i, box, *flags in zip(*columns, strict=True)
    ]
    return ImageRecord(
        image,
        sample.image,
        annotations,
        None if split == UNSPLIT else split,
        declared_size=sample.size,
        model_labelled=sample.model_labelled,
    )


@contextmanager
def _new_folder(out: Path) -> Iterator[Path]:
    """A hidden folder that takes the name only once it is whole."""
    require_new_folder(out := out.resolve())
    (partial := out.with_name(f".partial-{secrets.token_hex(8)}")).mkdir(parents=True)
    try:
        yield partial
        if out.is_dir():  # it may be the working folder, which must stay the same one
            for path in partial.iterdir():
                path.rename(out / path.name)
        else:
            partial.rename(out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
