"""Reads the data set at a path into a `Dataset`."""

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
    """Choose every named split or, if the set has none, the whole set."""
    return [name for name in names if name != UNSPLIT] or [UNSPLIT]


def read_dataset(
    path: str | Path, classes: ClassList = None, choose: ChooseSplits = every_split
) -> Dataset:
    """Read a data set as `load_dataset` does, but only list its faults in the result."""
    given = class_list(classes)
    raw_dataset = read_labels(Path(path), given)
    own = raw_dataset.classes()
    if given and own and (match_classes(own, given) < 0).all():
        raise UserError(
            f"{path} names its own classes ({some(own)}), and the class list ({some(given)}) picks"
            " none of them. To rename classes, use 'yolov3 dataset --rename'."
        )
    return verify(raw_dataset, given or own, choose(list(by_split(raw_dataset))))


def load_dataset(
    path: str | Path, classes: ClassList = None, choose: ChooseSplits = every_split
) -> Dataset:
    """Read a data set in any format, and check its labels against its images.

    `path` is the set's folder, or its label, list or YAML file. `classes` is a list of names, or a
    file with one name a line. It picks and orders the set's classes, or names them if they only
    have numbers. `choose` takes the names of the set's splits, and returns those to read.

    Unusable images are left out with a warning. Raises `UserError` if there are many of them, or if
    the set has no boxes.
    """
    return require_usable(read_dataset(path, classes, choose))
