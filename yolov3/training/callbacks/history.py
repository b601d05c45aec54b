"""A run's figures by epoch: as a table, as curves and for TensorBoard."""

import csv
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nets.loss import LOSS_NAMES
from yolov3.support.files import numbered, replacing
from yolov3.support.messages import log
from yolov3.training.callbacks.callback import Callback, TrainingState

Rows = Sequence[dict[str, float]]

_SECONDS_BETWEEN_PLOTS = 60
_PANELS = {
    "Training loss per image": {f"{name}_loss": name.replace("_", " ") for name in LOSS_NAMES},
    "Validation": {"val_ap50": "AP50", "val_ap": "AP"},
    "Learning rate": {"learning_rate": "neck and heads"},
}


class History(Callback):
    """Writes `history.csv`."""

    def on_start(self, state: TrainingState) -> None:
        self.on_epoch(state)  # a killed run's file may be an epoch behind

    def on_epoch(self, state: TrainingState) -> None:
        _write_despite_viewer(_write_table, state.run.history, state)

    def on_end(self, state: TrainingState) -> None:
        self.on_epoch(state)


class Curves(Callback):
    """Draws `curves.png`."""

    _plotted_at = 0.0

    def on_epoch(self, state: TrainingState) -> None:
        if time.time() - self._plotted_at > _SECONDS_BETWEEN_PLOTS:
            self.on_end(state)

    def on_end(self, state: TrainingState) -> None:
        _write_despite_viewer(_plot, state.run.curves, state)
        self._plotted_at = time.time()


class TensorBoard(Callback):
    """Logs each epoch to `tensorboard/`. It needs the package of that name."""

    def on_start(self, state: TrainingState) -> None:
        from tensorboard.summary import Writer

        self._writer = Writer(str(state.run.folder / "tensorboard"))

    def on_epoch(self, state: TrainingState) -> None:
        row = state.history[-1]
        for name in row.keys() - {"epoch", "step"}:
            self._writer.add_scalar(name, row[name], row["epoch"])
        self._writer.flush()

    def on_end(self, state: TrainingState) -> None:
        self._writer.close()


def _write_despite_viewer(
    write: Callable[[Path, Rows], None], path: Path, state: TrainingState
) -> None:
    """Windows cannot replace a file that a spreadsheet or a viewer has open."""
    if not state.history:
        return
    try:
        write(path, state.history)
    except PermissionError:
        if state.finished:
            other = next(each for each in numbered(path) if not each.exists())
            write(other, state.history)
            log.warning(f"{path} is open in another program, so the final one is {other}.")


def _write_table(path: Path, rows: Rows) -> None:
    with replacing(path) as partial, partial.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({key: f"{value:.6g}" for key, value in row.items()} for row in rows)


def _plot(path: Path, rows: Rows) -> None:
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
