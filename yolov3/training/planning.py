"""Decides how many steps a run takes, and how often it validates."""

import math
import time
from bisect import bisect
from collections.abc import Callable
from functools import partial

from yolov3.models.formats.keras_file import save_model
from yolov3.support.messages import log
from yolov3.training.schedule import Rates, Schedule, default_epochs, epochs_between_validations
from yolov3.training.trainer import Trainer

_TIMED_IMAGES, _TIMED_SECONDS, _MIN_TIMED_STEPS = 8, 1.5, 3
_MAX_STEPS = 10**9


def plan(trainer: Trainer, started: float) -> Schedule:
    """The schedule for the run's epochs, or for its minutes counted from `started`."""
    options, per_epoch = trainer.options, trainer.loader.steps_per_epoch
    schedule_of = partial(_schedule, trainer)
    if options.minutes is None:
        crops = math.prod(trainer.loader.whole) / math.prod(trainer.loader.canvas)
        return schedule_of(per_epoch * (options.epochs or default_epochs(per_epoch, crops)))
    seconds_for = _time_model(trainer, freezes=schedule_of(_MAX_STEPS).frozen_steps > 0)
    left = started + 60 * options.minutes - time.monotonic()
    steps = bisect(range(1, _MAX_STEPS), left, key=lambda steps: seconds_for(schedule_of(steps)))
    if steps < per_epoch:
        log.warning("That is too little time to see each image once. Give more --minutes.")
    return schedule_of(max(1, int(trainer.cluster.gather(steps).min())))


def _schedule(trainer: Trainer, steps: int) -> Schedule:
    options, recipe, per_epoch = trainer.options, trainer.recipe, trainer.loader.steps_per_epoch
    frozen_share = 0 if options.from_scratch else recipe.frozen_share
    if options.freeze_epochs is not None:
        frozen_steps = options.freeze_epochs * per_epoch
    elif steps >= 5 * per_epoch and frozen_share:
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


def _time_model(trainer: Trainer, freezes: bool) -> Callable[[Schedule], float]:
    """Time each kind of work on this machine, leaving the weights as they were."""
    learner, untouched = trainer.learner, trainer.learner.state()
    whole = _step_seconds(trainer, frozen=False)
    frozen = _step_seconds(trainer, frozen=True) if freezes else whole
    learner.restore(untouched)
    validation = _validation_seconds(trainer) if trainer.cluster.is_chief else 0

    def seconds_for(schedule: Schedule) -> float:
        validations = math.ceil(schedule.epochs / schedule.validate_every) + 1  # and the report
        saved = schedule.frozen_steps * (whole - frozen)
        return schedule.steps * whole - saved + validations * validation

    return seconds_for


def _step_seconds(trainer: Trainer, frozen: bool) -> float:
    """With batches made ahead, as they are in the run."""
    ends: list[float] = []
    for batch in trainer.loader.batches(0, _MAX_STEPS):
        trainer.learner.step(batch, Rates(0, 0, 1), frozen)
        ends.append(time.monotonic())  # the first step compiles
        enough = len(ends) > _MIN_TIMED_STEPS and ends[-1] - ends[0] > _TIMED_SECONDS
        if trainer.cluster.gather(enough).any():
            break
    return (ends[-1] - ends[0]) / (len(ends) - 1)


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
