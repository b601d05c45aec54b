"""What resuming needs, in one file that is replaced whole."""

import json
import math
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from nets.loss import LOSS_NAMES
from utils.boxes import Array
from yolov3.support.errors import UserError
from yolov3.support.files import replacing

FORMAT_VERSION = 1
# About two standard errors of the AP of one object.
_NOISE_OF_ONE_OBJECT = 0.5
_MAX_TOLERANCE = 1 / 3  # of the peak


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    """A row for each validated epoch."""
    loss_sums: dict[str, float] = field(default_factory=lambda: dict.fromkeys(LOSS_NAMES, 0.0))
    """Each loss, summed over the steps since the last row."""


def peak_epoch(history: Sequence[dict[str, float]]) -> dict[str, float]:
    """The row with the highest validation AP; the later one, in a tie."""
    return max(reversed(history), key=lambda row: row["val_ap"])


def best_epoch(history: Sequence[dict[str, float]], val_objects: int) -> dict[str, float]:
    """The latest row whose validation AP is within sampling noise of the peak.

    On a few images some early epoch always peaks, and does worse on any others.
    """
    peak = peak_epoch(history)["val_ap"]
    tolerance = min(_NOISE_OF_ONE_OBJECT / math.sqrt(val_objects), _MAX_TOLERANCE * peak)
    return next(row for row in reversed(history) if row["val_ap"] >= peak - tolerance)


def save_checkpoint(path: Path, position: Position, state: Sequence[Array]) -> None:
    """Write a checkpoint, all or nothing."""
    fields = asdict(position) | {"loss_sums": [position.loss_sums[name] for name in LOSS_NAMES]}
    description = json.dumps({"format_version": FORMAT_VERSION, **fields})
    with replacing(path) as partial:
        np.savez(partial, np.array(description), *state)


def load_checkpoint(path: Path) -> tuple[Position, list[Array]]:
    """The inverse of `save_checkpoint`."""
    try:
        with np.load(path, allow_pickle=False) as file:
            description, *state = (file[f"arr_{number}"] for number in range(len(file.files)))
        fields = json.loads(str(description))
        if fields.pop("format_version") > FORMAT_VERSION:
            raise UserError(f"{path} is from a newer release. Upgrade yolov3-keras.")
        fields["loss_sums"] = dict(zip(LOSS_NAMES, fields["loss_sums"], strict=True))
        return Position(**fields), state
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path} cannot be read ({error}). Start a new run from the last.keras beside it."
        ) from error
