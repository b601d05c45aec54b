"""What changes over a run, as plain functions of the step."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from yolov3.training.recipe import Recipe

_DEFAULT_EPOCHS, _MAX_DEFAULT_EPOCHS, _WANTED_STEPS = 40, 150, 400
_MAX_CROP_FACTOR = 4
_MAX_WARMUP_STEPS = 500
_STEPS_BETWEEN_VALIDATIONS, _MIN_VALIDATIONS = 400, 4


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
    """Of `peak_rate`."""
    recipe: Recipe = field(default_factory=Recipe, repr=False)
    validate_every: int = 1
    """In epochs."""

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.steps_per_epoch)

    def is_frozen(self, step: int) -> bool:
        return step < self.frozen_steps

    def validates(self, steps_done: int) -> bool:
        period = self.steps_per_epoch * self.validate_every
        return steps_done % period == 0 or steps_done == self.steps

    def rates(self, step: int) -> Rates:
        """A warm-up for the head and another as the backbone is unfrozen, a plateau, a decay."""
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
        """All but the recipe, which a run stores with its options."""
        return {name: value for name, value in vars(self).items() if name != "recipe"}


def default_images_per_device(images: int, devices: int) -> int:
    """Half as many for a small set, which gains more from steps than from steadier ones."""
    return 8 if images * _DEFAULT_EPOCHS >= 8 * devices * _WANTED_STEPS else 4


def default_epochs(steps_per_epoch: int, crops_per_image: float = 1) -> int:
    """More epochs for a small set, whose epochs are only a few steps, and more again on crops."""
    wanted = min(math.ceil(_WANTED_STEPS / steps_per_epoch), _MAX_DEFAULT_EPOCHS)
    return max(_DEFAULT_EPOCHS, round(wanted * min(crops_per_image, _MAX_CROP_FACTOR)))


def epochs_between_validations(steps: int, steps_per_epoch: int) -> int:
    """On a few hundred images, validating and saving each epoch would take a fifth of the time."""
    return math.ceil(min(_STEPS_BETWEEN_VALIDATIONS, steps / _MIN_VALIDATIONS) / steps_per_epoch)
