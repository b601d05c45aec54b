"""The training loop: steps, validation and checkpoints."""

import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nets.loss import PARTS
from yolov3.data.dataset import Dataset
from yolov3.errors import UserError
from yolov3.evaluation.evaluate import score_detector
from yolov3.evaluation.scores import Scores
from yolov3.files import replacing
from yolov3.inference.detector import Detector
from yolov3.inference.engines import keras_engine
from yolov3.messages import log
from yolov3.models.info import ModelInfo
from yolov3.models.keras_file import save_model
from yolov3.models.runs import Run
from yolov3.training.checkpoint import Position, save_checkpoint
from yolov3.training.history import plot_history, write_history
from yolov3.training.learner import Learner
from yolov3.training.loader import Loader
from yolov3.training.options import TrainOptions
from yolov3.training.progress import Progress
from yolov3.training.schedule import Schedule

_SECONDS_BETWEEN_PLOTS = 60


@dataclass
class Trainer:
    """One run's parts."""

    run: Run
    dataset: Dataset
    info: ModelInfo
    options: TrainOptions
    loader: Loader
    learner: Learner
    _plotted_at: float = 0.0

    def fit(self, schedule: Schedule, position: Position) -> None:
        """Train from a position to the end of the schedule. Ctrl-C and SIGTERM save first."""
        with Progress(schedule, position.step) as progress, _deferred_stop() as stop:
            for batch in self.loader.batches(schedule, position.step):
                rates, frozen = schedule.rates(position.step), schedule.is_frozen(position.step)
                try:
                    parts = self.learner.step(batch, rates, frozen)
                except FloatingPointError:
                    raise UserError(
                        f"The loss stopped being finite at step {position.step + 1}. The files in"
                        f" {self.run.folder} are from before that. Try a lower --learning-rate."
                    ) from None
                position.step += 1
                position.loss_sums = np.add(position.loss_sums, parts).tolist()
                progress.stepped(parts.sum())
                if position.step % schedule.steps_per_epoch == 0 or position.step == schedule.steps:
                    row = self._end_epoch(schedule, position)
                    progress.ended_epoch(row, is_best=position.best is row)
                if stop.is_set() and position.step < schedule.steps:
                    self.save_position(position)
                    log.warning(
                        f"Saved at step {position.step}. To go on: --resume --out {self.run.folder}"
                    )
                    raise KeyboardInterrupt
        self._write_curves(position, final=True)

    def validate(self) -> Scores:
        """Score the averaged weights on the validation split."""
        detector = Detector(self.info, keras_engine(self.learner.average), self.info.size)
        return score_detector(detector, self.dataset.splits["val"], self.dataset.classes)

    def save_position(self, position: Position) -> None:
        """Write the checkpoint."""
        save_checkpoint(self.run.checkpoint, position, self.learner.state())

    def _end_epoch(self, schedule: Schedule, position: Position) -> dict[str, float]:
        scores = self.validate()
        epoch = len(position.history) + 1
        steps = position.step - (epoch - 1) * schedule.steps_per_epoch
        losses = {
            part: total / steps for part, total in zip(PARTS, position.loss_sums, strict=True)
        }
        row = {
            "epoch": epoch,
            "step": position.step,
            "learning_rate": schedule.rates(position.step - 1).head,
            "loss": sum(losses.values()),
            **{f"{part}_loss": value for part, value in losses.items()},
            "val_ap": scores.ap,
            "val_ap50": scores.ap50,
        }
        position.history.append(row)
        position.loss_sums = Position().loss_sums

        # The checkpoint goes last: a run killed before it does this epoch again, to the same end.
        save_model(
            self.learner.average, replace(self.info, threshold=scores.threshold), self.run.last
        )
        if position.best is row:
            self._copy_last(self.run.best)
        if self.options.save_every and epoch % self.options.save_every == 0:
            self._copy_last(self.run.folder / f"epoch-{epoch:03}.keras")
        self._write_curves(position, final=False)
        self.save_position(position)
        return row

    def _copy_last(self, path: Path) -> None:
        with replacing(path) as partial:
            shutil.copyfile(self.run.last, partial)

    def _write_curves(self, position: Position, final: bool) -> None:
        write_history(self.run, position.history)
        if final or time.time() - self._plotted_at > _SECONDS_BETWEEN_PLOTS:
            plot_history(self.run, position.history)
            self._plotted_at = time.time()


@contextmanager
def _deferred_stop() -> Iterator[threading.Event]:
    """An event that the first Ctrl-C or SIGTERM sets. A second one acts at once."""
    stop = threading.Event()
    on_main_thread = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    usual = {number: signal.getsignal(number) for number in signals}

    def put_back() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def defer(*_: object) -> None:
        stop.set()
        put_back()

    for number in signals:
        signal.signal(number, defer)
    try:
        yield stop
    finally:
        put_back()
