"""`2007_source.json`, which lies beside the training lists that `voc_annotation.py` writes.

It says which labels the lists came from, and holds what a list cannot express.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from yolov3.data.annotations import Annotation, Box, RawDataset
from yolov3.data.dataset import SPLITS, Dataset
from yolov3.data.layout.class_files import RECORD_FILE
from yolov3.data.layout.image_sets import SPLIT_FOLDER, image_id, read_ids
from yolov3.data.layout.paths import relative
from yolov3.data.limits import MAX_INDEX_BYTES
from yolov3.support.errors import UserError
from yolov3.support.files import read_bytes

LIST_FILES = {split: f"2007_{split}.txt" for split in SPLITS}
# Stored digests are of this very text.
_DIGEST_FORM = (
    "Mark(name={0.name!r}, box={0.box!r}, line=None, difficult={0.difficult!r}, crowd={0.crowd!r})"
)


@dataclass(frozen=True)
class ListRecord:
    """What `2007_source.json` holds. Paths are relative to the lists."""

    data: str
    given_classes: list[str] | None
    digest: str
    unscored: dict[str, list[tuple[str, Box, bool]]]
    """For each image, its difficult and crowd objects: the class, the box, and True for a crowd."""
    by_model: Sequence[str] = ()
    """The images whose labels a model wrote."""


def record_text(
    folder: Path, raw_dataset: RawDataset, given_classes: Sequence[str] | None, dataset: Dataset
) -> str:
    """The text of the record for the lists in `folder`. Write the split to disk first."""
    unscored = {
        relative(sample.image, folder): [
            (dataset.classes[sample.class_ids[i]], sample.boxes[i].tolist(), bool(sample.crowd[i]))
            for i in (~sample.counted).nonzero()[0]
        ]
        for sample in dataset.samples
        if not sample.counted.all()
    }
    given = list(given_classes) if given_classes else None
    by_model = [relative(each.image, folder) for each in dataset.samples if each.model_labelled]
    source = relative(raw_dataset.path.resolve(), folder)
    list_record = ListRecord(source, given, _digest(raw_dataset), unscored, by_model)
    return json.dumps(asdict(list_record)) + "\n"


def read_record(list_file: Path) -> ListRecord | None:
    """The record beside a list, or None if `voc_annotation.py` did not write that list."""
    path = list_file.with_name(RECORD_FILE)
    if list_file.name not in LIST_FILES.values() or not path.is_file():
        return None
    try:
        return ListRecord(**json.loads(read_bytes(path, MAX_INDEX_BYTES)))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged. Run voc_annotation.py again.") from error


def require_fresh(
    list_file: Path, read_labels: Callable[[Path, Sequence[str] | None], RawDataset]
) -> None:
    """Refuse a list whose labels have changed since it was written.

    This compares the labels' content, and not the files' dates.
    """
    list_record = read_record(list_file)
    if not list_record:
        return
    data = list_file.parent / list_record.data
    if not data.exists():
        return
    now = read_labels(data, list_record.given_classes)
    # Labels that had no split of their own are unchanged if only a split is now read with them.
    if all(_digest(now, with_splits) != list_record.digest for with_splits in (True, False)):
        raise UserError(
            f"{list_file} is older than the labels in {data}, which have changed since."
            " Run voc_annotation.py again."
        )


def restore_flags(list_record: ListRecord, raw_dataset: RawDataset, folder: Path) -> None:
    """Add to a list's records their difficult and crowd objects, and who labelled them."""
    model_labelled = {folder / image for image in list_record.by_model}
    unscored = {folder / image: objects for image, objects in list_record.unscored.items()}
    for record in raw_dataset.records:
        record.model_labelled = record.image in model_labelled
        extra = unscored.get(record.image, [])
        restored = [Annotation(name, (*box,), None, not crowd, crowd) for name, box, crowd in extra]
        record.annotations = record.annotations + restored


def _digest(raw_dataset: RawDataset, with_splits: bool = True) -> str:
    # Id lists are read afresh, since the records may be from before the split was written.
    entries = {repr(read_ids(root / SPLIT_FOLDER)) for root in {*raw_dataset.split_roots.values()}}
    for record in raw_dataset.records:
        if not record.problem and not record.is_implied:
            root = raw_dataset.split_roots.get(record.image.parent)
            voc_id = image_id(record.image, root) if root else ""
            split = record.split if with_splits and not root else None
            described = f"{voc_id!r}, {record.image.name!r}, {split!r}, {record.declared_size}"
            entry = f"({described}, [{', '.join(map(_DIGEST_FORM.format, record.annotations))}])"
            entry += " by a model" * record.model_labelled
            entries.add(hashlib.sha256(entry.encode()).hexdigest())
    return hashlib.sha256("".join(sorted(entries)).encode()).hexdigest()
