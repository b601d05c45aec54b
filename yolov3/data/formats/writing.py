"""Writes a data set in another format, into a new folder."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeAlias

from yolov3.data.annotations import Annotation, ImageRecord
from yolov3.data.dataset import UNSPLIT, Dataset, Sample
from yolov3.data.formats import coco, voc, yolo_config
from yolov3.data.layout.paths import folded
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError
from yolov3.support.files import numbered, write_texts
from yolov3.support.messages import count, log, progress
from yolov3.support.work_folder import work_folder

LabelFormat: TypeAlias = Literal["voc", "yolo", "coco"]

WRITERS = {"voc": voc.WRITER, "yolo": yolo_config.WRITER, "coco": coco.WRITER}

# What some system's file names, or a list of them, cannot hold.
_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff<>:"/\\|?*]|^[\s.]+|\s+$')
_LONGEST_STEM = 60  # characters, of up to four bytes


def write_dataset(dataset: Dataset, label_format: LabelFormat, out: Path) -> None:
    """Copy the images into a new folder and write their labels, all or nothing.

    What the format cannot hold is reported in warnings.
    """
    writer, records = WRITERS[label_format], list[ImageRecord]()
    names = file_names(dataset.samples)
    with _new_folder(out) as folder:
        for split, samples in dataset.splits.items():
            images = folder / writer.image_folder(split)
            images.mkdir(parents=True, exist_ok=True)
            for sample in progress(samples, f"Copying {split}", "image"):
                copy = images / names[sample]
                shutil.copyfile(sample.image, copy)
                records.append(_record(sample, copy, split, dataset.classes))
        texts, losses = writer.write(records, dataset.classes, folder)
        write_texts(texts)
    if renamed := sum(name.stem != sample.image.stem for sample, name in names.items()):
        log.info(f"Renamed {count(renamed, 'image')}, so that names are unique and portable.")
    for sentence, number in losses.items():
        if number:
            log.warning(sentence.format(number))


def file_names(samples: Iterable[Sample]) -> dict[Sample, Path]:
    """Choose a name for each image's copy that every system takes, and that no other copy has."""
    names = {}
    taken = {"classes", "labelmap"}  # the names of class lists
    numbers: dict[str, Iterator[Path]] = {}
    for sample in samples:
        wanted = _portable_name(sample.image)
        # Go on from the last number of this name, or many namesakes would take quadratic time.
        candidates = numbers.setdefault(wanted.name, numbered(wanted))
        names[sample] = next(name for name in candidates if folded(name.stem) not in taken)
        taken.add(folded(names[sample].stem))
    return names


def require_new_folder(out: Path) -> None:
    """Raise `UserError` unless `out` does not exist yet, or is an empty folder."""
    if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} exists. Give --out a new folder.")


def _portable_name(image: Path) -> Path:
    has_suffix = image.suffix.lower() in IMAGE_SUFFIXES
    stem = _UNPORTABLE.sub("_", image.stem if has_suffix else image.name)
    stem = stem if len(stem.encode()) <= 4 * _LONGEST_STEM else stem[:_LONGEST_STEM]
    return Path(stem + (image.suffix if has_suffix else ".jpg"))


def _record(sample: Sample, image: Path, split: str, classes: tuple[str, ...]) -> ImageRecord:
    boxes = map(tuple, sample.boxes.astype(float).round(3).tolist())
    columns = sample.class_ids, boxes, sample.difficult.tolist(), sample.crowd.tolist()
    annotations = [
        Annotation(classes[i], box, None, *flags) for i, box, *flags in zip(*columns, strict=True)
    ]
    record = ImageRecord(image, sample.image, annotations, None if split == UNSPLIT else split)
    record.declared_size, record.model_labelled = sample.size, sample.model_labelled
    return record


@contextmanager
def _new_folder(out: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `out` only once it is whole."""
    out = out.resolve()
    require_new_folder(out)
    # Not hidden, so that the user sees what a killed command left.
    with work_folder(out.parent, "unfinished-yolov3-dataset-") as folder:
        yield folder
        if out.is_dir():  # it may be the working folder, which must stay the same one
            for path in folder.iterdir():
                path.rename(out / path.name)
        else:
            folder.rename(out)
