"""What a user sees while waiting: a bar, an early forecast, and a line an epoch."""

import time

from nets.loss import LOSS_NAMES
from yolov3.support.messages import duration, log, progress
from yolov3.training.callbacks.callback import Callback, TrainingState

_STEPS_TO_TIME = 5
# Learning in the backbone too about doubles a step's time.
_FROZEN_COST = 0.5
_LONG_SECONDS = 2 * 3600


class Progress(Callback):
    """Prints how a run is getting on."""

    def __init__(self, on_gpu: bool) -> None:
        self._on_gpu = on_gpu

    def on_start(self, state: TrainingState) -> None:
        self._first_step, self._started = state.step, time.monotonic()
        self._bar = progress(
            None, "Training", "step", initial=state.step, total=state.schedule.steps, smoothing=0.02
        )

    def on_step(self, state: TrainingState) -> None:
        status = (
            f"epoch {state.epoch}/{state.schedule.epochs}, loss {sum(state.losses.values()):.1f}"
        )
        self._bar.total = state.schedule.steps
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update()
        if state.step == self._first_step + 1:
            self._started = time.monotonic()  # the first step was mostly compiling
        elif state.step == self._first_step + 1 + _STEPS_TO_TIME:
            self._forecast(state)

    def on_epoch(self, state: TrainingState) -> None:
        row, epochs = state.history[-1], str(state.schedule.epochs)
        words = [
            f"Epoch {row['epoch']:{len(epochs)}}/{epochs}",
            *(f"{name.replace('_', '-')} {row[f'{name}_loss']:.2f}" for name in LOSS_NAMES),
            f"val AP {row['val_ap']:.3f}  AP50 {row['val_ap50']:.3f}",
            f"{duration(self._seconds_left(state))} left",
            "kept" if state.is_best else "",
            "(backbone frozen)" if state.schedule.is_frozen(state.step - 1) else "",
        ]
        log.info("  ".join(filter(None, words)))

    def on_end(self, state: TrainingState) -> None:
        self._bar.close()

    def _forecast(self, state: TrainingState) -> None:
        seconds = self._seconds_left(state)
        log.info(f"This will take roughly {duration(seconds)}.")
        if seconds > _LONG_SECONDS and not self._on_gpu:
            log.info(
                "--minutes N fits a whole run into the time that you have. On a CPU, the start"
                " that learns the most in that time is --model yolox-nano."
            )

    def _seconds_left(self, state: TrainingState) -> float:
        def cost(steps: int) -> float:
            return steps - (1 - _FROZEN_COST) * min(steps, state.schedule.frozen_steps)

        done = max(cost(state.step) - cost(self._first_step + 1), _FROZEN_COST)
        left = cost(state.schedule.steps) - cost(state.step)
        return (time.monotonic() - self._started) * left / done
