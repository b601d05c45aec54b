"""What a user sees while waiting: a bar, an early forecast, and a line an epoch."""

import time
from contextlib import AbstractContextManager

from nets.loss import PARTS
from yolov3.support.devices import has_gpu
from yolov3.support.messages import duration, log, progress
from yolov3.training.schedule import Schedule

_STEPS_TO_TIME = 5
# Learning in the backbone too about doubles a step's time.
_FROZEN_COST = 0.5
_LONG_SECONDS = 2 * 3600


class Progress(AbstractContextManager["Progress"]):
    """Follows a run from a step on."""

    def __init__(self, schedule: Schedule, step: int) -> None:
        self._schedule = schedule
        self._step = self._first_step = step
        self._started = time.monotonic()
        self._bar = progress(
            None, "Training", "step", initial=step, total=schedule.steps, smoothing=0.02
        )

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def stepped(self, loss: float) -> None:
        """Count a step."""
        epoch = self._step // self._schedule.steps_per_epoch + 1
        self._step += 1
        self._bar.set_postfix_str(f"epoch {epoch}/{self._schedule.epochs}, loss {loss:.1f}", False)
        self._bar.update()
        if self._step == self._first_step + 1:
            self._started = time.monotonic()  # the first step was mostly compiling
        elif self._step == self._first_step + 1 + _STEPS_TO_TIME:
            self._forecast()

    def ended_epoch(self, row: dict[str, float], is_best: bool) -> None:
        """Print an epoch's row of the history."""
        epochs = str(self._schedule.epochs)
        words = [
            f"Epoch {row['epoch']:{len(epochs)}}/{epochs}",
            *(f"{part.replace('_', '-')} {row[f'{part}_loss']:.2f}" for part in PARTS),
            f"val AP {row['val_ap']:.3f}  AP50 {row['val_ap50']:.3f}",
            f"{duration(self._seconds_left())} left",
            "kept" if is_best else "",
            "(backbone frozen)" if self._schedule.is_frozen(self._step - 1) else "",
        ]
        log.info("  ".join(filter(None, words)))

    def _forecast(self) -> None:
        log.info(f"This will take roughly {duration(seconds := self._seconds_left())}.")
        if seconds > _LONG_SECONDS and not has_gpu():
            log.info(
                "On a CPU, --model yolov3-tiny is about ten times faster than yolov3, and"
                " --minutes N fits a whole run into the time that you have."
            )

    def _seconds_left(self) -> float:
        def cost(step: int) -> float:
            return step - (1 - _FROZEN_COST) * min(step, self._schedule.frozen_steps)

        done = max(cost(self._step) - cost(self._first_step + 1), _FROZEN_COST)
        return (
            (time.monotonic() - self._started)
            * (cost(self._schedule.steps) - cost(self._step))
            / done
        )
