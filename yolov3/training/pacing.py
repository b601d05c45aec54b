"""Fits a run into `--minutes`: by a short rehearsal, and again by the run's own pace."""

import math
import tempfile
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from yolov3.models.formats.keras_file import save_model
from yolov3.models.runs import Run
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log
from yolov3.training.callbacks.callback import Callback, TrainingState
from yolov3.training.checkpoint import Position, save_checkpoint
from yolov3.training.data.loader import Loader
from yolov3.training.learner import Learner
from yolov3.training.options import TrainOptions
from yolov3.training.plan import Plan, make_schedule
from yolov3.training.schedule import Rates, Schedule
from yolov3.training.validation import Validator

_TIMED_IMAGES, _TIMED_SECONDS, _MIN_TIMED_STEPS = 8, 1.5, 3
_MIN_STEPS, _MAX_STEPS = 20, 10**9
# Each review comes after this share of the steps that were left. So the first comes before the
# rate decays and the augmentation eases.
_REVIEWS, _REVIEW_SHARE = 4, 0.4


@dataclass(frozen=True)
class Pace:
    """Seconds for each kind of work."""

    step: float
    frozen_step: float
    validation: float

    def steps_by(self, deadline: float, schedule_of: Callable[[int], Schedule], done: int) -> int:
        """The length of the longest schedule that ends by the deadline, with some steps done."""

        def seconds_left(steps: int) -> float:
            schedule = schedule_of(steps)
            period = schedule.steps_per_epoch * schedule.validate_every
            validations = math.ceil(steps / period) - done // period + 1  # and the report
            frozen = max(0, min(schedule.frozen_steps, steps) - done)
            whole = steps - done - frozen
            return whole * self.step + frozen * self.frozen_step + validations * self.validation

        return bisect(range(1, _MAX_STEPS), deadline - time.monotonic(), key=seconds_left)


@dataclass
class Review(Callback):
    """Corrects the run's length a few times: a rehearsal is off, and a machine's speed changes."""

    pace: Pace
    deadline: float

    def on_start(self, state: TrainingState) -> None:
        self._review_step, self._reviews = int(_REVIEW_SHARE * state.schedule.steps), 0
        # Time lost, as when a laptop sleeps, must not cost the run its decay.
        self._shortest = round(1.5 * self._review_step)
        self._seconds: dict[str, list[float]] = defaultdict(list)
        self._timed_at = time.monotonic()

    def on_step(self, state: TrainingState) -> None:
        self._time("frozen_step" if state.schedule.is_frozen(state.step - 1) else "step")
        if state.step == self._review_step and self._reviews < _REVIEWS:
            state.new_length = steps = max(
                self._steps_in_time(state), self._shortest, state.step + 1
            )
            self._review_step += int(_REVIEW_SHARE * (steps - state.step))
            self._reviews += 1

    def on_epoch(self, state: TrainingState) -> None:
        self._time("validation")

    def _steps_in_time(self, state: TrainingState) -> int:
        """The length that ends by the deadline, at the pace since the last review."""
        seen = {kind: _usual(each) for kind, each in self._seconds.items()}
        self.pace, deadline = replace(self.pace, **seen), self.deadline
        self._seconds.clear()
        if state.schedule.validates(state.step):  # which is still to come
            deadline -= self.pace.validation
        return self.pace.steps_by(deadline, state.schedule.with_length, state.step)

    def _time(self, kind: str) -> None:
        start, self._timed_at = self._timed_at, time.monotonic()
        self._seconds[kind].append(self._timed_at - start)


def fitted_to_deadline(
    deadline: float,
    plan: Plan,
    options: TrainOptions,
    loader: Loader,
    learner: Learner,
    validator: Validator,
) -> tuple[Plan, Review]:
    """The plan with as many steps as end by a `time.monotonic()`, and what corrects that later.

    Each kind of work is timed on this machine. The weights stay as they were.
    """
    steps_per_epoch = plan.schedule.steps_per_epoch

    def schedule_of(steps: int) -> Schedule:
        return make_schedule(steps, steps_per_epoch, plan.recipe, options)

    untouched = learner.state()
    step = frozen_step = _step_seconds(plan, loader, learner, frozen=False)
    if schedule_of(_MAX_STEPS).frozen_steps:
        frozen_step = _step_seconds(plan, loader, learner, frozen=True)
    learner.restore(untouched)
    validation = _validation_seconds(plan, learner, validator) if plan.cluster.is_chief else 0
    pace = Pace(step, frozen_step, validation)
    steps = int(plan.cluster.gather(pace.steps_by(deadline, schedule_of, done=0)).min())
    if steps < _MIN_STEPS:
        raise UserError(
            f"--minutes {options.minutes:g} leaves time for {count(steps, 'step')}, which is too"
            f" few to learn anything. A step takes {step:.1f} seconds here, and starting up counts"
            " too. Give more minutes, or close other busy programs."
        )
    if steps < steps_per_epoch:
        log.warning("This run is too short to see each image once. Give it more --minutes.")
    return replace(plan, schedule=schedule_of(steps)), Review(pace, deadline)


def _usual(seconds: list[float]) -> float:
    """The mean but for the longest, which may hold a compilation or a pause."""
    return float(np.mean(sorted(seconds)[:-1] or seconds))


def _step_seconds(plan: Plan, loader: Loader, learner: Learner, frozen: bool) -> float:
    """The time of a step, with batches made ahead as they are in the run."""
    ends: list[float] = []
    for batch in loader.batches(0, _MAX_STEPS):
        learner.step(batch, Rates(0, 0, 1), frozen)()
        ends.append(time.monotonic())  # the first step compiles
        enough = len(ends) > _MIN_TIMED_STEPS and ends[-1] - ends[0] > _TIMED_SECONDS
        if plan.cluster.gather(enough).any():
            break
    return float(np.median(np.diff(ends)))


def _validation_seconds(plan: Plan, learner: Learner, validator: Validator) -> float:
    """The time to save, to build a detector and to score all images, judged from a few."""
    few = [each for each in validator.samples if each.counted.any()][:_TIMED_IMAGES]
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        save_model(learner.average, plan.info, Run(Path(folder)).last)
        save_checkpoint(Run(Path(folder)).checkpoint, Position(), learner.state())
    detector = validator.detector()
    fixed_seconds = time.monotonic() - started
    validator.score(detector, few)  # the first call compiles
    started = time.monotonic()
    validator.score(detector, few)
    return fixed_seconds + (time.monotonic() - started) * len(validator.samples) / len(few)
