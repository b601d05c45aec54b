"""What changes over a run, as plain functions of the step."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from yolov3.training.recipe import Recipe

_MAX_WARMUP_STEPS = 500


class Rates(NamedTuple):
    """One step's learning rates, and how much of the weight average it keeps."""

    head: float
    backbone: float
    ema_decay: float


@dataclass(frozen=True)
class Schedule:
    """A run's length and phases, in optimizer steps."""

    steps: int
    steps_per_epoch: int
    frozen_steps: int
    peak_rate: float
    backbone_share: float
    """The backbone's rate, as a multiple of the head's."""
    recipe: Recipe = field(default_factory=Recipe, repr=False)
    validate_every: int = 1
    """The epochs from one validation to the next."""

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.steps_per_epoch)

    @property
    def unfreezes(self) -> bool:
        """Whether the backbone learns in any step."""
        return self.frozen_steps < self.steps

    def with_length(self, steps: int) -> Self:
        """The same schedule over more or fewer steps. It unfreezes at the same step, or never."""
        return replace(
            self, steps=steps, frozen_steps=self.frozen_steps if self.unfreezes else steps
        )

    def is_frozen(self, step: int) -> bool:
        return step < self.frozen_steps

    def validates(self, steps_done: int) -> bool:
        period = self.steps_per_epoch * self.validate_every
        return steps_done % period == 0 or steps_done == self.steps

    def rates(self, step: int) -> Rates:
        """A step's rates. They warm up, hold, and decay. The backbone warms up once unfrozen."""
        recipe = self.recipe
        left = min(1, (1 - step / self.steps) / recipe.decay_share) if recipe.decay_share else 1
        rate = self.peak_rate * (recipe.final_rate + (1 - recipe.final_rate) * left)
        warmup = min(recipe.warmup_share * self.steps, _MAX_WARMUP_STEPS) or 1
        head, backbone = (
            min(1, max(0, step + 1 - start) / warmup) for start in (0, self.frozen_steps)
        )
        # The average looks back over about a tenth of the steps so far.
        ema_decay = min(step / (step + 10), recipe.ema_decay)
        return Rates(rate * head, rate * backbone * self.backbone_share, ema_decay)

    def to_json(self) -> dict[str, float]:
        """Every field but the recipe, which `run.json` holds separately."""
        return {name: value for name, value in vars(self).items() if name != "recipe"}
