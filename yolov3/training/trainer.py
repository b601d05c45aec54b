"""The training loop: steps, validation and checkpoints. Callbacks do the rest."""

import math
import shutil
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from nets.loss import LOSS_NAMES
from utils.boxes import Array
from yolov3.data.dataset import Dataset, Sample
from yolov3.evaluation.evaluate import Results, evaluate_samples
from yolov3.evaluation.report import write_report
from yolov3.evaluation.scores import Scores
from yolov3.inference.detector import Detector
from yolov3.inference.engines.keras import keras_engine
from yolov3.inference.load import load
from yolov3.models.formats.keras_file import save_model
from yolov3.models.info import ModelInfo
from yolov3.models.load import open_model
from yolov3.models.runs import Run
from yolov3.support.devices import has_gpu
from yolov3.support.errors import UserError
from yolov3.support.files import replacing
from yolov3.support.messages import log
from yolov3.support.signals import deferred_stop
from yolov3.training.backends.cluster import Cluster
from yolov3.training.callbacks.callback import Callback, TrainingState
from yolov3.training.checkpoint import Position, best_epoch, save_checkpoint
from yolov3.training.data.cache import ImageCache
from yolov3.training.data.loader import Batch, Loader
from yolov3.training.learner import Learner
from yolov3.training.options import TrainOptions
from yolov3.training.recipe import Recipe
from yolov3.training.schedule import Schedule

_SECONDS_BETWEEN_CHECKPOINTS = 600
_PAIRED_NOISE_OF_ONE_OBJECT = 0.1


@dataclass
class Trainer:
    """One run's parts, and how far it has come."""

    run: Run
    dataset: Dataset
    info: ModelInfo
    options: TrainOptions
    recipe: Recipe
    loader: Loader
    learner: Learner
    cluster: Cluster
    position: Position
    review: tuple[int, Callable[[Schedule], Schedule]] | None = None
    """A step, and what corrects the run's length once that is done."""
    timings: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """Until then, the seconds of each `step`, `frozen_step` and `validation`."""

    def __post_init__(self) -> None:
        self._val_images = ImageCache(self.info.size, exact=True, letterbox=self.info.letterbox)
        self._saved_at = time.monotonic()
        self._running: deque[tuple[int, Callable[[], Array]]] = deque()
        self._losses: dict[str, float] = {}

    def fit(self, schedule: Schedule, callbacks: Sequence[Callback]) -> None:
        """Train to the end of the schedule, then write the report."""
        callbacks = callbacks if self.cluster.is_chief else ()
        step, history = self.position.step, self.position.history
        state = TrainingState(self.run, self.recipe, schedule, self.learner.average, step, history)
        with ExitStack() as started:
            for callback in callbacks:
                callback.on_start(state)
                started.callback(callback.on_end, state)
            self._loop(state, callbacks)
            if self.cluster.is_chief:
                self._finish()
            state.finished = True
        self.cluster.gather(0)  # no worker returns before the files are there

    def validate(self, samples: Sequence[Sample]) -> Scores:
        """Score the averaged weights."""
        info, classes = self.info, self.dataset.classes
        detector = Detector(info, keras_engine(self.learner.average), info.size, tile=info.tile)
        if info.tile:  # tiles are cut from the image's own pixels
            return evaluate_samples(detector, samples, classes).scores
        # By shape, since only images of one shape share a batch.
        by_shape = sorted(samples, key=lambda sample: sample.size[0] / sample.size[1])
        shrunk = [self._val_images.resized(sample) for sample in by_shape]
        return evaluate_samples(detector, shrunk, classes, self._val_images.read).scores

    def save_checkpoint(self) -> None:
        self._await_steps()
        if self.cluster.is_chief:
            save_checkpoint(self.run.checkpoint, self.position, self.learner.state())
        self._saved_at = time.monotonic()

    def _loop(self, state: TrainingState, callbacks: Sequence[Callback]) -> None:
        with deferred_stop() as interrupt:
            for batch in self._batches(state):
                stop, interrupted = self.cluster.gather(state.stopping, interrupt.is_set()).max(0)
                if stop:
                    break
                if interrupted:
                    self.save_checkpoint()
                    log.warning(
                        f"Saved at step {state.step}. To go on: --resume --out {self.run.folder}"
                    )
                    raise KeyboardInterrupt
                frozen = state.schedule.is_frozen(state.step)
                self._step(batch, state)
                for callback in callbacks:
                    callback.on_step(state)
                self._time("frozen_step" if frozen else "step")
                if state.schedule.validates(state.step):
                    self._end_epoch(state, callbacks)
                    self._time("validation")
                elif time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    self.save_checkpoint()
            if not state.history or state.history[-1]["step"] < state.step:  # stopped in an epoch
                self._end_epoch(state, callbacks)

    def _batches(self, state: TrainingState) -> Iterator[Batch]:
        self._timed_at = time.monotonic()
        if self.review:
            step, revised = self.review
            yield from islice(self.loader.batches(0, state.schedule.steps), step)
            state.schedule, self.review = revised(state.schedule), None
            if self.cluster.is_chief:
                schedule = state.schedule.to_json()
                self.run.write_record(self.run.read_record() | {"schedule": schedule})
            self.save_checkpoint()
        yield from self.loader.batches(state.step, state.schedule.steps)

    def _time(self, kind: str) -> None:
        if self.review:
            start, self._timed_at = self._timed_at, time.monotonic()
            self.timings[kind].append(self._timed_at - start)

    def _step(self, batch: Batch, state: TrainingState) -> None:
        rates, frozen = state.schedule.rates(state.step), state.schedule.is_frozen(state.step)
        state.step = self.position.step = self.position.step + 1
        self._running.append((state.step, self.learner.step(batch, rates, frozen)))
        # A GPU works on this step while the host makes the next ready.
        self._await_steps(leave=1 if self._losses and has_gpu() else 0)
        state.losses = self._losses

    def _await_steps(self, leave: int = 0) -> None:
        """Take the losses of steps that were started. Nothing is saved until they are known."""
        while len(self._running) > leave:
            step, awaited = self._running.popleft()
            try:
                losses = awaited()
            except FloatingPointError:
                raise UserError(
                    f"The loss stopped being finite at step {step}. The files in"
                    f" {self.run.folder} are from before that. Try a lower --learning-rate."
                ) from None
            self._losses = dict(zip(LOSS_NAMES, losses.tolist(), strict=True))
            self.position.loss_sums = np.add(self.position.loss_sums, losses).tolist()

    def _end_epoch(self, state: TrainingState, callbacks: Sequence[Callback]) -> None:
        self._await_steps()
        if not self.cluster.is_chief:
            return
        scores, epoch = self.validate(self.dataset.splits["val"]), state.epoch or 1
        steps = max(1, state.step - (int(state.history[-1]["step"]) if state.history else 0))
        losses = [total / steps for total in self.position.loss_sums]
        row = {
            "epoch": epoch,
            "step": state.step,
            "learning_rate": state.schedule.rates(state.step - 1).head,
            "loss": sum(losses),
            **{f"{name}_loss": loss for name, loss in zip(LOSS_NAMES, losses, strict=True)},
            "val_ap": scores.ap,
            "val_ap50": scores.ap50,
        }
        state.history.append(row)
        state.is_best = self._best_epoch() is row
        self.position.loss_sums = Position().loss_sums

        # The checkpoint goes last: a run killed before it does this epoch again, to the same end.
        threshold = self.info.threshold if self.options.keep_classes else scores.threshold
        save_model(state.model, replace(self.info, threshold=threshold), self.run.last)
        if state.is_best:
            self._copy_last(self.run.best)
        if self.options.save_every and epoch % self.options.save_every == 0:
            self._copy_last(self.run.folder / f"epoch-{epoch:03}.keras")
        self.save_checkpoint()
        for callback in callbacks:
            callback.on_epoch(state)

    def _finish(self) -> None:
        record, best = self.run.read_record(), self._best_epoch()
        results = self._settle_box_voting()
        self.run.write_record(record | {"finished": time.time()})
        self.run.checkpoint.unlink()
        log.info(
            f"Best: epoch {best['epoch']}, val AP {best['val_ap']:.3f},"
            f" AP50 {best['val_ap50']:.3f}."
        )
        results = replace(results, warnings=tuple(record.get("warnings", ())))
        write_report(self.run.report, results, self.run.best, self.dataset.path, "val")

    def _settle_box_voting(self) -> Results:
        """The best model's validation results. It stops voting if that clearly does it harm."""
        samples, classes = self.dataset.splits["val"], self.dataset.classes
        detector = load(self.run.best)
        results = evaluate_samples(detector, samples, classes)
        if not self.info.box_voting or self.options.keep_classes:
            return results
        plain = replace(detector, info=replace(detector.info, box_voting=False))
        without = evaluate_samples(plain, samples, classes)
        noise = _PAIRED_NOISE_OF_ONE_OBJECT / math.sqrt(self.dataset.box_counts("val").sum())
        if without.scores.ap <= results.scores.ap + noise:
            return results
        log.info(f"Box voting is off: without it, val AP is {without.scores.ap:.3f}.")
        save_model(open_model(self.run.best).build(), plain.info, self.run.best)
        return without

    def _best_epoch(self) -> dict[str, float]:
        return best_epoch(self.position.history, self.dataset.box_counts("val").sum())

    def _copy_last(self, path: Path) -> None:
        with replacing(path) as partial:
            shutil.copyfile(self.run.last, partial)
