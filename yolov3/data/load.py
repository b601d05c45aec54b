"""From a path to a `Dataset`."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from yolov3.data.dataset import UNSPLIT, Dataset
from yolov3.data.recognise import read_labels
from yolov3.data.verify import by_split, require_usable, verify
from yolov3.name_files import read_classes

ChooseSplits = Callable[[Sequence[str]], Collection[str]]


def every_split(names: Sequence[str]) -> Collection[str]:
    """All the splits that there are, or the whole of a set that has none."""
    return [name for name in names if name != UNSPLIT] or [UNSPLIT]


def read_dataset(
    path: str | Path, classes: str | Path | None = None, choose: ChooseSplits = every_split
) -> Dataset:
    """A data set in any format, with its faults listed in it but not yet acted on.

    The class list `classes` names numbered classes, or picks and orders named ones.
    """
    given = read_classes(Path(classes)) if classes else None
    labelling = read_labels(Path(path), given)
    return verify(labelling, given or labelling.classes(), choose(list(by_split(labelling))))


def load_dataset(
    path: str | Path, classes: str | Path | None = None, choose: ChooseSplits = every_split
) -> Dataset:
    """`read_dataset`, reporting its faults and stopping at grave ones."""
    return require_usable(read_dataset(path, classes, choose))
