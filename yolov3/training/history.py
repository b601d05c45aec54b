"""A run's figures by epoch, as a table, as curves and for TensorBoard."""

import csv
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nets.loss import PARTS
from yolov3.models.runs import Run
from yolov3.support.files import replacing

_PANELS = {
    "Training loss per image": {f"{part}_loss": part.replace("_", " ") for part in PARTS},
    "Validation": {"val_ap50": "AP50", "val_ap": "AP"},
    "Learning rate": {"learning_rate": "neck and heads"},
}


def write_history(path: Path, rows: Sequence[dict[str, float]]) -> None:
    """Write `history.csv`."""
    with replacing(path) as partial, partial.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({key: f"{value:.6g}" for key, value in row.items()} for row in rows)


def plot_history(path: Path, rows: Sequence[dict[str, float]]) -> None:
    """Draw `curves.png`."""
    figure = Figure((13, 4), layout="constrained")
    panels = figure.subplots(1, len(_PANELS))
    for axes, (title, curves) in zip(panels, _PANELS.items(), strict=True):
        for key, label in curves.items():
            axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], ".-", label=label)
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        axes.legend()
    panels[0].set_yscale("log")
    panels[1].set_ylim(0, 1)
    with replacing(path) as partial:
        figure.savefig(partial)


@contextmanager
def tensorboard(run: Run, wanted: bool) -> Iterator[Callable[[dict[str, float]], None]]:
    """A function that logs an epoch's row, or does nothing where TensorBoard is not installed."""
    if not (wanted and importlib.util.find_spec("tensorboard")):
        yield lambda _: None
        return
    from tensorboard.summary import Writer

    def log_row(row: dict[str, float]) -> None:
        for name in row.keys() - {"epoch", "step"}:
            writer.add_scalar(name, row[name], row["epoch"])
        writer.flush()

    with closing(Writer(str(run.folder / "tensorboard"))) as writer:
        yield log_row
