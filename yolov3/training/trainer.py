"""The training loop: steps, validation and checkpoints. Callbacks do the rest."""

import shutil
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from yolov3.models.formats.keras_file import save_model
from yolov3.models.runs import Run
from yolov3.support.errors import UserError
from yolov3.support.files import replacing
from yolov3.support.messages import log
from yolov3.support.signals import deferred_stop
from yolov3.training.callbacks.callback import Callback, TrainingState
from yolov3.training.checkpoint import Position, best_epoch, save_checkpoint
from yolov3.training.data.loader import Batch, Loader
from yolov3.training.learner import Learner
from yolov3.training.plan import Plan
from yolov3.training.validation import Validator

_SECONDS_BETWEEN_CHECKPOINTS = 600


class Trainer:
    """Carries out a plan from a position, and saves its models into a run's folder."""

    def __init__(
        self,
        run: Run,
        plan: Plan,
        loader: Loader,
        learner: Learner,
        validator: Validator,
        position: Position,
    ) -> None:
        self.state = TrainingState(
            run, plan.recipe, plan.schedule, learner.average, position.step, position.history
        )
        self._run, self._plan, self._cluster = run, plan, plan.cluster
        self._loader, self._learner, self._validator = loader, learner, validator
        self._loss_sums = position.loss_sums
        self._saved_at = time.monotonic()
        self._running: deque[tuple[int, Callable[[], dict[str, float]]]] = deque()

    def fit(self, callbacks: Sequence[Callback]) -> None:
        """Train to the end of the schedule, or until a callback or a signal stops the run."""
        state = self.state
        batches = self._loader.batches(state.step, state.schedule.steps)
        with deferred_stop() as interrupt:
            while state.step < state.schedule.steps:
                # What one worker is told, all do.
                orders = self._cluster.gather(state.stopping, interrupt.is_set(), state.new_length)
                stop, interrupted, new_length = orders.max(axis=0)
                if stop:
                    break
                if interrupted:
                    self._save_and_quit()
                if new_length:
                    self._change_length(int(new_length))
                    batches = self._loader.batches(state.step, state.schedule.steps)
                self._step(next(batches))
                for callback in callbacks:
                    callback.on_step(state)
                if state.schedule.validates(state.step):
                    self._end_epoch(callbacks)
                elif time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    self.save_checkpoint()
            if not state.history or state.history[-1]["step"] < state.step:  # stopped in an epoch
                self._end_epoch(callbacks)

    def save_checkpoint(self) -> None:
        """Write what `--resume` needs to go on from this step."""
        self._await_steps()
        if self._cluster.is_chief:
            position = Position(self.state.step, self.state.history, self._loss_sums)
            save_checkpoint(self._run.checkpoint, position, self._learner.state())
        self._saved_at = time.monotonic()

    def _save_and_quit(self) -> None:
        self.save_checkpoint()
        log.warning(f"Saved at step {self.state.step}. To go on: --resume --out {self._run.folder}")
        raise KeyboardInterrupt

    def _change_length(self, steps: int) -> None:
        self.state.schedule, self.state.new_length = self.state.schedule.with_length(steps), 0
        if self._cluster.is_chief:
            self._run.update_record(schedule=self.state.schedule.to_json())
        self.save_checkpoint()

    def _step(self, batch: Batch) -> None:
        state = self.state
        rates, frozen = state.schedule.rates(state.step), state.schedule.is_frozen(state.step)
        state.step += 1
        self._running.append((state.step, self._learner.step(batch, rates, frozen)))
        # A GPU works on this step while the host makes the next ready.
        self._await_steps(leave=1 if state.losses and self._cluster.on_gpu else 0)

    def _await_steps(self, leave: int = 0) -> None:
        """Take the losses of steps that were started. Nothing is saved until they are known."""
        while len(self._running) > leave:
            step, await_losses = self._running.popleft()
            try:
                self.state.losses = await_losses()
            except FloatingPointError:
                raise UserError(
                    f"The loss stopped being finite at step {step}. The files in"
                    f" {self._run.folder} are from before that. Try a lower --learning-rate."
                ) from None
            for name, loss in self.state.losses.items():
                self._loss_sums[name] += loss

    def _end_epoch(self, callbacks: Sequence[Callback]) -> None:
        self._await_steps()
        if not self._cluster.is_chief:
            return
        state, plan, validator = self.state, self._plan, self._validator
        scores, epoch = validator.score(validator.detector(), validator.samples), state.epoch or 1
        steps = max(1, state.step - (int(state.history[-1]["step"]) if state.history else 0))
        losses = {f"{name}_loss": total / steps for name, total in self._loss_sums.items()}
        row = {
            "epoch": epoch,
            "step": state.step,
            "learning_rate": state.schedule.rates(state.step - 1).head,
            "loss": sum(losses.values()),
            **losses,
            "val_ap": scores.ap,
            "val_ap50": scores.ap50,
        }
        state.history.append(row)
        state.is_best = best_epoch(state.history, validator.objects) is row
        self._loss_sums = Position().loss_sums

        # The checkpoint goes last: a run killed before it does this epoch again, to the same end.
        threshold = plan.info.threshold if plan.start.kept_classes else scores.threshold
        save_model(state.model, replace(plan.info, threshold=threshold), self._run.last)
        if state.is_best:
            self._copy_last(self._run.best)
        if plan.save_every and epoch % plan.save_every == 0:
            self._copy_last(self._run.folder / f"epoch-{epoch:03}.keras")
        self.save_checkpoint()
        for callback in callbacks:
            callback.on_epoch(state)

    def _copy_last(self, path: Path) -> None:
        with replacing(path) as partial:
            shutil.copyfile(self._run.last, partial)
