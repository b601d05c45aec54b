"""Ends a run that has stopped gaining."""

from yolov3.support.messages import count, log
from yolov3.training.callbacks.callback import Callback, TrainingState
from yolov3.training.checkpoint import peak_epoch


class EarlyStopping(Callback):
    """Frozen epochs do not count toward `patience`, since unfreezing brings gains of its own."""

    def __init__(self, patience: int) -> None:
        self._patience = patience

    def on_start(self, state: TrainingState) -> None:
        if state.history:
            self.on_epoch(state)

    def on_epoch(self, state: TrainingState) -> None:
        since = max(peak_epoch(state.history)["step"], state.schedule.frozen_steps)
        waited = (state.history[-1]["step"] - since) / state.schedule.steps_per_epoch
        if waited >= self._patience and state.step < state.schedule.steps:
            log.info(f"Stopping: no gain in {count(self._patience, 'epoch')}.")
            state.stop()
