"""Chooses the part of a data set to score."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from yolov3.data.dataset import UNSPLIT, Dataset
from yolov3.data.formats.recognise import read_labels
from yolov3.data.split_names import split_mentioned
from yolov3.data.splits.assign import with_validation
from yolov3.data.validation import by_split, require_usable, verify
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log


def read_split(
    data: str | Path | Dataset, split: str | None, classes: tuple[str, ...] | None
) -> tuple[Dataset, bool]:
    """Read one split of a data set, and say whether its labels only number their classes.

    If they do, `classes` gives the names.
    """
    if not isinstance(data, Dataset):
        raw = read_labels(Path(data), classes)

        def load(splits: Collection[str]) -> Dataset:
            return require_usable(verify(raw, raw.classes(), splits))

        return _chosen(Path(data), list(by_split(raw)), load, split), raw.numbered

    numbered = data.classes == tuple(map(str, range(len(data.classes))))
    if numbered and classes and len(classes) < len(data.classes):
        raise UserError(
            f"{data.path} numbers {len(data.classes)} classes, but the class list names"
            f" {len(classes)}. Is it the right one?"
        )
    named = replace(data, classes=classes) if numbered and classes else data

    def pick(splits: Collection[str]) -> Dataset:
        return replace(named, splits={name: named.splits[name] for name in splits})

    return _chosen(data.path, list(data.splits), pick, split), numbered


def _chosen(
    path: Path, names: Sequence[str], load: Callable[[Collection[str]], Dataset], split: str | None
) -> Dataset:
    # Someone who names 2007_train.txt means that list, though reading it loads the others too.
    wanted = split or (split_mentioned(path.stem) if path.suffix == ".txt" else None)
    wanted = {"valid": "val", "validation": "val"}.get(wanted or "", wanted)
    wanted = wanted or next((name for name in ("test", "val") if name in names), UNSPLIT)

    if wanted == UNSPLIT:
        dataset = load(names)
        samples = list({sample.image: sample for sample in dataset.samples}.values())
    elif wanted in names:
        dataset = load([wanted])
        samples = dataset.samples
    elif wanted in ("train", "val") and {"train", UNSPLIT} & set(names):
        dataset = with_validation(load(["train" if "train" in names else UNSPLIT]))
        samples = dataset.splits[wanted]
    else:
        raise UserError(
            f"{path} has no {wanted} split, only: {', '.join(names) or 'none'}. If"
            " voc_annotation.py made one, name its list, such as 2007_test.txt."
        )
    what = "the whole set" if wanted == UNSPLIT else f"the {wanted} split"
    log.info(f"Scoring {what} of {path}: {count(len(samples), 'image')}.")
    return replace(dataset, splits={wanted: samples})
