"""The labels that a person has checked, as a data set to train on."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from yolov3.data.annotations import RawDataset
from yolov3.data.dataset import SPLITS, UNSPLIT, Dataset, Sample
from yolov3.data.editing.label_set import read_if_labelled
from yolov3.data.splits.assign import assign_splits
from yolov3.data.validation import verify
from yolov3.labelling.order import is_held_out
from yolov3.models.trained_on import image_hashes


def checked_dataset(
    roots: Sequence[Path], classes: Sequence[str], id_names: Sequence[str] | None
) -> Dataset:
    """The sets as one, as they are on disk now. An image in no split is in `train`."""
    records = [
        replace(record, split=record.split if record.split in SPLITS else "train")
        for root in roots
        for record in read_if_labelled(root, id_names).records
        if not record.is_provisional
    ]
    return verify(RawDataset(roots[0], records), classes, [*SPLITS, UNSPLIT])


def for_training(dataset: Dataset, unfinished: Path | None, trained_on: Collection[str]) -> Dataset:
    """The set with a `train` and a `val` split. A set's own validation split is kept.

    `unfinished` is the image that is being labelled. `trained_on` has the hashes of the images that
    the starting model has learned, which would flatter it in validation. If nothing is left to
    validate on, `val` is `train`.
    """
    left_out = unfinished and unfinished.resolve()
    train, val = (
        [each for each in dataset.splits.get(name, ()) if each.image.resolve() != left_out]
        for name in ("train", "val")
    )
    if not _has_boxes(val):
        train, val = _split_by_name(train, set(trained_on))
    if not _has_boxes(val) or not _has_boxes(train):
        train = val = train + val
    return replace(dataset, splits={"train": train, "val": val})


def _split_by_name(samples: list[Sample], learned: set[str]) -> tuple[list[Sample], list[Sample]]:
    chosen = [sample for sample in samples if is_held_out(sample.image)]
    # Near copies of a held-out image go with it, unless all the images are much alike.
    known = ["val" if is_held_out(sample.image) else None for sample in samples]
    splits = assign_splits(samples, known, held_out=(), seed=0)
    if splits.count("val") <= 2 * len(chosen):
        chosen = [sample for sample, split in zip(samples, splits, strict=True) if split == "val"]
    hashes = image_hashes([sample.image for sample in chosen])
    val = [sample for sample, digest in zip(chosen, hashes, strict=True) if digest not in learned]
    held_out = set(val)
    return [sample for sample in samples if sample not in held_out], val


def _has_boxes(samples: Sequence[Sample]) -> bool:
    return any(sample.counted.any() for sample in samples)
