"""The record beside our lists: which labels they came from, and what their format cannot hold."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from yolov3.data.annotations import MAX_INDEX_BYTES, Annotation, RawDataset
from yolov3.data.dataset import SPLITS, Dataset
from yolov3.data.formats.class_files import RECORD_FILE
from yolov3.data.formats.image_sets import SPLIT_FOLDER, read_ids
from yolov3.data.formats.paths import relative
from yolov3.support.errors import UserError
from yolov3.support.files import read_bytes

LIST_FILES = {split: f"2007_{split}.txt" for split in SPLITS}
# Stored digests are of this very text.
_DIGEST_FORM = (
    "Mark(name={0.name!r}, box={0.box!r}, line=None, difficult={0.difficult!r}, crowd={0.crowd!r})"
)


@dataclass(frozen=True)
class Record:
    """Paths are relative to the lists."""

    data: str
    given_classes: list[str] | None
    digest: str
    unscored: dict[str, list[tuple[str, tuple[float, float, float, float], bool]]]
    """By image: each difficult or crowd object's name and box, and whether it is a crowd."""
    by_model: Sequence[str] = ()
    """The images whose labels a model wrote."""


def record_text(
    folder: Path, raw: RawDataset, given_classes: Sequence[str] | None, dataset: Dataset
) -> str:
    """Where the lists in a folder came from. The split must be on disk by now."""
    unscored = {
        relative(sample.image, folder): [
            (dataset.classes[sample.class_ids[i]], sample.boxes[i].tolist(), bool(sample.crowd[i]))
            for i in (~sample.counted).nonzero()[0]
        ]
        for sample in dataset.samples
        if not sample.counted.all()
    }
    given = list(given_classes) if given_classes else None
    model_labelled = [
        relative(sample.image, folder) for sample in dataset.samples if sample.model_labelled
    ]
    source = relative(raw.path.resolve(), folder)
    record = Record(source, given, _digest(raw), unscored, model_labelled)
    return json.dumps(asdict(record)) + "\n"


def read_record(list_file: Path) -> Record | None:
    """The record of a list, if it is one of ours."""
    path = list_file.with_name(RECORD_FILE)
    if list_file.name not in LIST_FILES.values() or not path.is_file():
        return None
    try:
        return Record(**json.loads(read_bytes(path, MAX_INDEX_BYTES)))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged. Run voc_annotation.py again.") from error


def require_fresh(
    record: Record, list_file: Path, read_labels: Callable[[Path, Sequence[str] | None], RawDataset]
) -> None:
    """Refuse lists whose labels have changed since. Content decides, not dates."""
    data = list_file.parent / record.data
    if data.exists() and _digest(read_labels(data, record.given_classes)) != record.digest:
        raise UserError(
            f"{list_file} is older than the labels in {data}, which have changed since."
            " Run voc_annotation.py again."
        )


def restore_flags(record: Record, raw: RawDataset, folder: Path) -> None:
    """Put back what a list cannot say: difficult and crowd objects, and who labelled."""
    model_labelled = {folder / image for image in record.by_model}
    unscored = {folder / image: objects for image, objects in record.unscored.items()}
    for label in raw.labels:
        label.model_labelled = label.image in model_labelled
        extra = unscored.get(label.image, [])
        label.annotations = [
            *label.annotations,
            *(Annotation(n, box, None, not crowd, crowd) for n, box, crowd in extra),
        ]


def _digest(raw: RawDataset) -> str:
    # An id list is read afresh, since `raw` may be from before the split was written.
    roots = sorted({label.voc_root for label in raw.labels if label.voc_root})
    entries = {repr(read_ids(root / SPLIT_FOLDER)) for root in roots}
    for label in raw.labels:
        if not label.problem and not label.is_implied:
            split = None if label.voc_root else label.split
            described = f"{label.voc_id!r}, {label.image.name!r}, {split!r}, {label.declared_size}"
            entry = f"({described}, [{', '.join(map(_DIGEST_FORM.format, label.annotations))}])"
            entry += " by a model" * label.model_labelled
            entries.add(hashlib.sha256(entry.encode()).hexdigest())
    return hashlib.sha256("".join(sorted(entries)).encode()).hexdigest()
