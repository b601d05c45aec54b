"""The four moments at which code can look at a run, and what it sees."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from yolov3.models.runs import Run
from yolov3.training.recipe import Recipe
from yolov3.training.schedule import Schedule

if TYPE_CHECKING:
    import keras


@dataclass
class TrainingState:
    """Where a run stands."""

    run: Run
    recipe: Recipe
    schedule: Schedule
    model: "keras.Model"
    """The moving average of the weights, which is what is validated and saved."""
    step: int
    """How many optimizer steps are done."""
    history: list[dict[str, float]]
    """The rows of `history.csv`, one for each validated epoch."""
    losses: dict[str, float] = field(default_factory=dict)
    """The last step's, by name. On a GPU, which is still at that step, the one before's."""
    is_best: bool = False
    """Whether the last validated epoch is the one in `best.keras`."""
    finished: bool = False
    """Whether the run came to its end, and was not interrupted and did not fail."""
    stopping: bool = False
    new_length: int = 0
    """If a callback sets it, the schedule gets that many steps before the next one is taken."""

    @property
    def epoch(self) -> int:
        """The epoch of the last step, counted from 1."""
        return -(-self.step // self.schedule.steps_per_epoch)

    def stop(self) -> None:
        """Finish the run before its next step. The weights so far are validated and saved."""
        self.stopping = True


class Callback:
    """Override any of these. With several workers, only worker 0 calls them."""

    def on_start(self, state: TrainingState) -> None:
        """Before the first step, of a resumed run too."""

    def on_step(self, state: TrainingState) -> None:
        """After each optimizer step."""

    def on_epoch(self, state: TrainingState) -> None:
        """After each epoch that is validated, once it is saved."""

    def on_end(self, state: TrainingState) -> None:
        """However the run ends; if it `finished`, its report is written by now."""
