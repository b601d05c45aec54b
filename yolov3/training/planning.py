"""Decides how many steps a run takes, and how often it validates."""

import math
import time
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from yolov3.models.formats.keras_file import save_model
from yolov3.support.messages import log
from yolov3.training.schedule import Rates, Schedule, default_epochs, epochs_between_validations
from yolov3.training.trainer import Trainer

_TIMED_IMAGES, _TIMED_SECONDS, _MIN_TIMED_STEPS = 8, 1.5, 3
_MAX_STEPS = 10**9
# Before the rate decays and the augmentation eases, so that both still fit the new length.
_REVIEW_SHARE = 0.4


@dataclass(frozen=True)
class _Pace:
    """Seconds for each kind of work."""

    step: float
    frozen_step: float
    validation: float

    def seconds_left(self, schedule: Schedule, done: int = 0) -> float:
        period = schedule.steps_per_epoch * schedule.validate_every
        validations = math.ceil(schedule.steps / period) - done // period + 1  # and the report
        frozen = max(0, min(schedule.frozen_steps, schedule.steps) - done)
        whole = schedule.steps - done - frozen
        return whole * self.step + frozen * self.frozen_step + validations * self.validation


def plan(trainer: Trainer, started: float) -> Schedule:
    """The schedule for the run's epochs, or for its minutes counted from `started`."""
    options, per_epoch = trainer.options, trainer.loader.steps_per_epoch
    if options.minutes is None:
        crops = math.prod(trainer.loader.whole) / math.prod(trainer.loader.canvas)
        return _schedule(trainer, per_epoch * (options.epochs or default_epochs(per_epoch, crops)))
    pace, deadline = _rehearsed_pace(trainer), started + 60 * options.minutes
    steps = _steps_by(deadline, trainer, lambda steps: pace.seconds_left(_schedule(trainer, steps)))
    if steps < per_epoch:
        log.warning("That is too little time to see each image once. Give more --minutes.")
    schedule = _schedule(trainer, max(1, steps))
    trainer.review = int(_REVIEW_SHARE * steps), partial(_revised, trainer, pace, deadline)
    return schedule


def _revised(trainer: Trainer, rehearsed: _Pace, deadline: float, schedule: Schedule) -> Schedule:
    """The length that the run's own pace allows: a rehearsal of seconds is off by up to a sixth."""
    done = trainer.position.step
    pace = replace(rehearsed, **{kind: _usual(each) for kind, each in trainer.timings.items()})

    def with_length(steps: int) -> Schedule:
        unfreezes = schedule.frozen_steps < schedule.steps
        return replace(
            schedule, steps=steps, frozen_steps=schedule.frozen_steps if unfreezes else steps
        )

    steps = _steps_by(deadline, trainer, lambda steps: pace.seconds_left(with_length(steps), done))
    # Time lost, as when a laptop sleeps, must not cost the run its decay.
    return with_length(max(steps, round(1.5 * done) + 1))


def _usual(seconds: list[float]) -> float:
    """The mean but for the longest, which may hold a compilation or a pause."""
    return float(np.mean(sorted(seconds)[:-1] or seconds))


def _steps_by(deadline: float, trainer: Trainer, seconds_for: Callable[[int], float]) -> int:
    steps = bisect(range(1, _MAX_STEPS), deadline - time.monotonic(), key=seconds_for)
    return int(trainer.cluster.gather(steps).min())


def _schedule(trainer: Trainer, steps: int) -> Schedule:
    options, recipe, per_epoch = trainer.options, trainer.recipe, trainer.loader.steps_per_epoch
    frozen_share = 0 if options.from_scratch else recipe.frozen_share or 0
    if options.freeze_epochs is not None:
        frozen_steps = options.freeze_epochs * per_epoch
    elif steps >= 5 * per_epoch and 0 < frozen_share < 1:
        frozen_steps = max(1, round(frozen_share * steps / per_epoch)) * per_epoch
    else:
        frozen_steps = round(frozen_share * steps)
    assert recipe.learning_rate and recipe.backbone_rate is not None
    counts_epochs = options.epochs or options.patience or options.save_every
    return Schedule(
        steps,
        per_epoch,
        min(frozen_steps, steps),
        recipe.learning_rate,
        backbone_share=1 if options.from_scratch else recipe.backbone_rate,
        recipe=recipe,
        validate_every=1 if counts_epochs else epochs_between_validations(steps, per_epoch),
    )


def _rehearsed_pace(trainer: Trainer) -> _Pace:
    """Time each kind of work on this machine, leaving the weights as they were."""
    learner, untouched = trainer.learner, trainer.learner.state()
    whole = _step_seconds(trainer, frozen=False)
    freezes = _schedule(trainer, _MAX_STEPS).frozen_steps > 0
    frozen = _step_seconds(trainer, frozen=True) if freezes else whole
    learner.restore(untouched)
    return _Pace(whole, frozen, _validation_seconds(trainer) if trainer.cluster.is_chief else 0)


def _step_seconds(trainer: Trainer, frozen: bool) -> float:
    """With batches made ahead, as they are in the run."""
    ends: list[float] = []
    for batch in trainer.loader.batches(0, _MAX_STEPS):
        trainer.learner.step(batch, Rates(0, 0, 1), frozen)()
        ends.append(time.monotonic())  # the first step compiles
        enough = len(ends) > _MIN_TIMED_STEPS and ends[-1] - ends[0] > _TIMED_SECONDS
        if trainer.cluster.gather(enough).any():
            break
    return float(np.median(np.diff(ends)))


def _validation_seconds(trainer: Trainer) -> float:
    """Scoring, judged from a few images, and saving."""
    samples = trainer.dataset.splits["val"]
    few = [each for each in samples if each.counted.any()][:_TIMED_IMAGES]
    trainer.validate(few)  # the first call compiles
    scoring = _seconds(partial(trainer.validate, few)) * len(samples) / len(few)
    saving = _seconds(partial(save_model, trainer.learner.average, trainer.info, trainer.run.last))
    return scoring + saving + _seconds(trainer.save_checkpoint)


def _seconds(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start
