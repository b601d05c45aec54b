"""What a label format provides. To add one, write a module with a `FORMAT` and list that in
`recognise.FORMATS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from yolov3.data.annotations import ImageRecord, RawDataset
from yolov3.data.layout.folder import DataFolder


@dataclass(frozen=True)
class Format:
    name: str
    find: Callable[[Sequence[Path], DataFolder], list[Path]]
    """Its files, among those of a folder that no earlier format has taken."""
    read: Callable[[Sequence[Path], DataFolder], RawDataset]
    """The records in its files. One image's fault is that record's `problem`; others raise."""
    accepts: Callable[[Path], bool] = lambda _: False
    """Whether a file that is named as a whole data set is in this format."""


@dataclass(frozen=True)
class Writer:
    """How a format lays out a whole data set."""

    image_folder: Callable[[str], str]
    """For a split, below the set's folder."""
    write: Callable[[Sequence[ImageRecord], Sequence[str], Path], list[str]]
    """Writes the labels of some records, with their classes, into the set's folder. It returns a
    sentence on each thing that the format could not hold."""
