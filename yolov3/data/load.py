"""From a path to a `Dataset`."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from yolov3.data.dataset import UNSPLIT, Dataset
from yolov3.data.formats.recognise import read_labels
from yolov3.data.validation import by_split, require_usable, verify
from yolov3.support.errors import UserError
from yolov3.support.messages import some
from yolov3.support.name_files import read_classes

ChooseSplits = Callable[[Sequence[str]], Collection[str]]


def every_split(names: Sequence[str]) -> Collection[str]:
    """All the splits that there are, or the whole of a set that has none."""
    return [name for name in names if name != UNSPLIT] or [UNSPLIT]


def read_dataset(
    path: str | Path, classes: str | Path | None = None, choose: ChooseSplits = every_split
) -> Dataset:
    """A data set in any format, with its faults listed in it but not yet acted on.

    The class list `classes` picks and orders classes by name, or names those that have none.
    """
    given = read_classes(Path(classes)) if classes else None
    raw = read_labels(Path(path), given)
    own = raw.classes()
    if given and own and set(given).isdisjoint(own):
        raise UserError(
            f"{path} names its own classes ({some(own)}), and {classes} picks none of them."
            " To rename classes, edit the set's own list."
        )
    return verify(raw, given or own, choose(list(by_split(raw))))


def load_dataset(
    path: str | Path, classes: str | Path | None = None, choose: ChooseSplits = every_split
) -> Dataset:
    """`read_dataset`, reporting its faults and stopping at grave ones."""
    return require_usable(read_dataset(path, classes, choose))
