"""What a label format provides.

To add a format, write a module with a `FORMAT`, and list that in `recognise.FORMATS`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from yolov3.data.annotations import ImageRecord, RawDataset
from yolov3.data.layout.folder import DataFolder


@dataclass(frozen=True)
class Format:
    """How to find and read the files of one label format."""

    name: str
    find: Callable[[Sequence[Path], DataFolder], list[Path]]
    """Picks the format's files, out of those in a folder that no earlier format has taken."""
    read: Callable[[Sequence[Path], DataFolder], RawDataset]
    """Reads those files. A fault in one image's labels is its `problem`; any other is raised."""
    accepts: Callable[[Path], bool] = lambda _: False
    """Tells whether a file that the user names as a whole data set is in this format."""


Written: TypeAlias = tuple[dict[Path, str], dict[str, int]]
"""The text of each label file, and the losses: a sentence with `{}` in it, and its count."""


@dataclass(frozen=True)
class Writer:
    """How a format lays out a whole data set."""

    image_folder: Callable[[str], str]
    """Gives the folder for a split's images, relative to the set's folder."""
    write: Callable[[Sequence[ImageRecord], Sequence[str], Path], Written]
    """Takes the records, the class names and the set's folder, and gives the label files."""
