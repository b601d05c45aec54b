"""Decides how many steps a run takes."""

import time
from collections.abc import Callable

from yolov3.models.formats.keras_file import save_model
from yolov3.support.messages import log
from yolov3.training import schedule
from yolov3.training.schedule import Rates, Schedule
from yolov3.training.trainer import Trainer


def plan(trainer: Trainer, started: float) -> Schedule:
    """The schedule for the run's epochs, or for its minutes counted from `started`."""
    options, recipe, per_epoch = trainer.options, trainer.recipe, trainer.loader.steps_per_epoch
    frozen_share = 0 if options.from_scratch else recipe.frozen_share
    if options.minutes is None:
        steps = per_epoch * (options.epochs or schedule.default_epochs(per_epoch))
    else:
        steps = _steps_within(trainer, frozen_share, started + 60 * options.minutes)
    if options.freeze_epochs is not None:
        frozen_steps = options.freeze_epochs * per_epoch
    elif steps >= 5 * per_epoch and frozen_share:
        frozen_steps = max(1, round(frozen_share * steps / per_epoch)) * per_epoch
    else:
        frozen_steps = round(frozen_share * steps)
    backbone_share = 1 if options.from_scratch else recipe.backbone_rate
    return Schedule(
        steps, per_epoch, min(frozen_steps, steps), recipe.learning_rate, backbone_share, recipe
    )


def _steps_within(trainer: Trainer, frozen_share: float, deadline: float) -> int:
    """Time each kind of work on this machine, leaving the weights as they were."""
    learner, per_epoch = trainer.learner, trainer.loader.steps_per_epoch
    untouched = learner.state()

    def step(frozen: bool) -> None:
        learner.step(trainer.loader.batch(0), Rates(0, 0, 1), frozen)

    def end_epoch() -> None:
        trainer.validate()
        save_model(learner.average, trainer.info, trainer.run.last)
        trainer.save_checkpoint()

    frozen_epochs = trainer.options.freeze_epochs
    freezes = frozen_epochs if frozen_epochs is not None else frozen_share
    overhead = _seconds(end_epoch, repeats=1) / per_epoch if trainer.cluster.is_chief else 0
    whole = _seconds(lambda: step(False), repeats=3) + overhead
    frozen = _seconds(lambda: step(True), repeats=3) + overhead if freezes else whole
    learner.restore(untouched)

    left = deadline - time.monotonic()
    if frozen_epochs is None:
        steps = left / (frozen_share * frozen + (1 - frozen_share) * whole)
    else:
        frozen_steps = min(frozen_epochs * per_epoch, left / frozen)
        steps = frozen_steps + (left - frozen_steps * frozen) / whole
    if steps < per_epoch:
        log.warning("That is too little time to see each image once. Give more --minutes.")
    return max(1, int(trainer.cluster.gather(steps).min()))


def _seconds(work: Callable[[], None], repeats: int) -> float:
    work()  # the first call compiles
    start = time.monotonic()
    for _ in range(repeats):
        work()
    return (time.monotonic() - start) / repeats
