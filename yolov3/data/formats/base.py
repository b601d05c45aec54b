"""What a label format provides. To add one, write a module with a `FORMAT` and list that in
`recognise.FORMATS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from yolov3.data.annotations import RawDataset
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
