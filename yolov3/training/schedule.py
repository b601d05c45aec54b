"""What changes over a run, as plain functions of the step."""

import math
from dataclasses import dataclass
from typing import NamedTuple

_DEFAULT_EPOCHS, _MAX_DEFAULT_EPOCHS, _WANTED_STEPS = 40, 150, 400
FROZEN_SHARE = 0.1
PRETRAINED_BACKBONE_SHARE = 0.25
_WARM_UP_SHARE, _MAX_WARM_UP = 0.05, 500
_DECAY_SHARE, _FINAL_RATE_SHARE = 0.5, 0.02
_MAX_AVERAGE_DECAY = 0.9995


class Rates(NamedTuple):
    """One step's learning rates, and how much of the weight average it keeps."""

    head: float
    backbone: float
    average_decay: float


@dataclass(frozen=True)
class Schedule:
    """A run's length and phases, in optimizer steps."""

    steps: int
    steps_per_epoch: int
    frozen_steps: int
    peak_rate: float
    backbone_share: float

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.steps_per_epoch)

    def is_frozen(self, step: int) -> bool:
        return step < self.frozen_steps

    def ends_epoch(self, steps_done: int) -> bool:
        return steps_done % self.steps_per_epoch == 0 or steps_done == self.steps

    def rates(self, step: int) -> Rates:
        """A warm-up for the head and another as the backbone thaws, a plateau, and a decay."""
        left = min(1, (1 - step / self.steps) / _DECAY_SHARE)
        rate = self.peak_rate * (_FINAL_RATE_SHARE + (1 - _FINAL_RATE_SHARE) * left)
        warm_up = min(_WARM_UP_SHARE * self.steps, _MAX_WARM_UP)
        head, backbone = (
            min(1, max(0, step + 1 - start) / warm_up) for start in (0, self.frozen_steps)
        )
        # The average looks back over about a tenth of the steps so far.
        decay = min(step / (step + 10), _MAX_AVERAGE_DECAY)
        return Rates(rate * head, rate * backbone * self.backbone_share, decay)


def default_images_per_device(images: int, devices: int) -> int:
    """Half as many for a small set, which gains more from steps than from steadier ones."""
    return 8 if images * _DEFAULT_EPOCHS >= 8 * devices * _WANTED_STEPS else 4


def default_epochs(steps_per_epoch: int) -> int:
    """More epochs for a small set, whose epochs are only a few steps."""
    return min(
        max(_DEFAULT_EPOCHS, math.ceil(_WANTED_STEPS / steps_per_epoch)), _MAX_DEFAULT_EPOCHS
    )
