"""What an export format provides, and what it is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from utils.boxes import Array
from yolov3.inference.engines.engine import Engine
from yolov3.models.formats.exported import ExportInfo
from yolov3.models.info import ModelInfo, StoredModel

EVERY_PRECISION = ("fp32", "fp16", "int8")


@dataclass(frozen=True)
class Job:
    """What to write."""

    model: StoredModel
    export: ExportInfo
    calibration: Callable[[], Iterator[Array]]
    """Yields the inputs that int8's ranges are measured on, each a batch of one."""


class Written(NamedTuple):
    """An export, as its own runtime reads it."""

    info: ModelInfo
    engine: Engine
    runtime: str


@dataclass(frozen=True)
class Format:
    """One value of `--format`."""

    suffixes: tuple[str, ...]
    """The endings of its files, the main one first. A folder's is empty."""
    precisions: tuple[str, ...]
    write: Callable[[Job, Path], Written]
    """Writes the main file to a path and the others beside it, then opens them."""
    require_libraries: Callable[[str], object] = lambda precision: None
    """Fails at once, not after minutes of work, if a precision needs something that is missing."""
