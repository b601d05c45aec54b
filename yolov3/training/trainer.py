"""The training loop: steps, validation and checkpoints."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nets.loss import PARTS
from yolov3.data.dataset import Dataset
from yolov3.evaluation.evaluate import evaluate_samples
from yolov3.evaluation.scores import Scores
from yolov3.inference.detector import Detector
from yolov3.inference.engines.keras import keras_engine
from yolov3.models.formats.keras_file import save_model
from yolov3.models.info import ModelInfo
from yolov3.models.runs import Run
from yolov3.support.errors import UserError
from yolov3.support.files import numbered, replacing
from yolov3.support.messages import count, log
from yolov3.support.signals import deferred_stop
from yolov3.training.backends.cluster import Cluster
from yolov3.training.checkpoint import Position, save_checkpoint
from yolov3.training.data.cache import ImageCache
from yolov3.training.data.loader import Batch, Loader
from yolov3.training.history import plot_history, tensorboard, write_history
from yolov3.training.learner import Learner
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
    cluster: Cluster

    def __post_init__(self) -> None:
        self._plotted_at = 0.0
        self._val_images = ImageCache(self.info.size, exact=True)

    def fit(self, schedule: Schedule, position: Position) -> None:
        """Train from a position to the end of the schedule. Ctrl-C and SIGTERM save first."""
        with (
            Progress(schedule, position.step) as progress,
            tensorboard(self.run, self.cluster.is_chief) as log_row,
            deferred_stop() as stop,
        ):
            for batch in self.loader.batches(position.step, schedule.steps):
                stale = self.cluster.is_chief and self._is_out_of_patience(schedule, position)
                stale, stopped = self.cluster.gather(stale, stop.is_set()).max(axis=0)
                if stale:
                    log.info(f"Stopping: no gain in {count(self.options.patience or 0, 'epoch')}.")
                    break
                if stopped:
                    self.save_position(position)
                    log.warning(
                        f"Saved at step {position.step}. To go on: --resume --out {self.run.folder}"
                    )
                    raise KeyboardInterrupt
                progress.stepped(self._step(batch, schedule, position))
                if self.cluster.is_chief and schedule.ends_epoch(position.step):
                    log_row(row := self._end_epoch(schedule, position))
                    progress.ended_epoch(row, is_best=self.best(position) is row)
        if self.cluster.is_chief:
            self._write_curves(position, final=True)

    def validate(self) -> Scores:
        """Score the averaged weights on the validation split."""
        detector = Detector(self.info, keras_engine(self.learner.average), self.info.size)
        # By shape, since only images of one shape share a batch.
        by_shape = sorted(self.dataset.splits["val"], key=lambda s: s.size[0] / s.size[1])
        samples = [self._val_images.labels(sample) for sample in by_shape]
        return evaluate_samples(
            detector, samples, self.dataset.classes, self._val_images.read
        ).scores

    def best(self, position: Position) -> dict[str, float]:
        """The history's row for the epoch in `best.keras`."""
        return position.best(self.dataset.box_counts("val").sum())

    def save_position(self, position: Position) -> None:
        """Write the checkpoint."""
        if self.cluster.is_chief:
            save_checkpoint(self.run.checkpoint, position, self.learner.state())

    def _step(self, batch: Batch, schedule: Schedule, position: Position) -> float:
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
        return float(parts.sum())

    def _is_out_of_patience(self, schedule: Schedule, position: Position) -> bool:
        """Frozen epochs do not count, since thawing brings gains of its own."""
        if not (self.options.patience and position.history):
            return False
        waited = position.history[-1]["step"] - max(position.peak["step"], schedule.frozen_steps)
        return waited >= self.options.patience * schedule.steps_per_epoch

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
        if self.best(position) is row:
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
        self._write_despite_viewer(self.run.history, write_history, position, final)
        if final or time.time() - self._plotted_at > _SECONDS_BETWEEN_PLOTS:
            self._write_despite_viewer(self.run.curves, plot_history, position, final)
            self._plotted_at = time.time()

    def _write_despite_viewer(
        self, path: Path, write: Callable[..., None], position: Position, final: bool
    ) -> None:
        """Windows cannot replace a file that a spreadsheet or a viewer has open."""
        try:
            write(path, position.history)
        except PermissionError:
            if final:
                write(other := next(p for p in numbered(path) if not p.exists()), position.history)
                log.warning(f"{path} is open in another program, so the final one is {other}.")
