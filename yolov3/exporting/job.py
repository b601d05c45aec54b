"""What every format's writer is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from utils.boxes import Array
from yolov3.models.formats.exported import ExportInfo

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True)
class Job:
    network: "keras.Model"
    export: ExportInfo
    calibration: Callable[[], Iterator[Array]]
    """Yields the inputs that int8's ranges are measured on, each a batch of one."""
