"""What a label format provides. To add one, write a module with a `FORMAT` and list that in
`recognise.FORMATS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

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


Written: TypeAlias = tuple[dict[Path, str], dict[str, int]]
"""The text of each label file, and the losses: a sentence with `{}` in it, and its count."""


@dataclass(frozen=True)
class Writer:
    """How a format lays out a whole data set."""

    image_folder: Callable[[str], str]
    """Gives the folder for a split's images, relative to the set's folder."""
    write: Callable[[Sequence[ImageRecord], Sequence[str], Path], Written]
    """Takes the records, the class names and the set's folder, and gives the label files."""
