"""From a path to a `Dataset`."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from yolov3.data.class_names import match_classes
from yolov3.data.dataset import UNSPLIT, Dataset
from yolov3.data.formats.recognise import read_labels
from yolov3.data.validation import by_split, require_usable, verify
from yolov3.support.errors import UserError
from yolov3.support.messages import some
from yolov3.support.name_files import class_list
from yolov3.support.options import ClassList

ChooseSplits = Callable[[Sequence[str]], Collection[str]]


def every_split(names: Sequence[str]) -> Collection[str]:
    """All the splits that there are, or the whole of a set that has none."""
    return [name for name in names if name != UNSPLIT] or [UNSPLIT]


def read_dataset(
    path: str | Path, classes: ClassList = None, choose: ChooseSplits = every_split
) -> Dataset:
    """A data set in any format, with its faults listed in it but not yet acted on.

    `classes`, a list of names or a file of them, picks and orders classes by name, or names those
    that have none.
    """
    given = class_list(classes)
    raw_dataset = read_labels(Path(path), given)
    own = raw_dataset.classes()
    if given and own and (match_classes(own, given) < 0).all():
        raise UserError(
            f"{path} names its own classes ({some(own)}), and the class list ({some(given)}) picks"
            " none of them. To rename classes, edit the set's own list."
        )
    return verify(raw_dataset, given or own, choose(list(by_split(raw_dataset))))


def load_dataset(
    path: str | Path, classes: ClassList = None, choose: ChooseSplits = every_split
) -> Dataset:
    """`read_dataset`, reporting its faults and stopping at grave ones."""
    return require_usable(read_dataset(path, classes, choose))
