"""How a network is trained: every setting of the schedule, the loss and the augmentation."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

import yaml

from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE, read_bytes
from yolov3.support.messages import suggestion
from yolov3.support.options import MAX_SIDE


def _between(default: Any, low: float, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a run. `docs/recipe.md` explains each.

    A setting that is left at None gets a default that suits the start and the data. A setting
    whose name ends in `_share` is a fraction of the run's steps.
    """

    learning_rate: float | None = _between(None, 1e-9, 1)
    """AdamW's peak rate."""
    backbone_rate: float | None = _between(None, 0, 10)
    """A pretrained backbone's rate, as a multiple of `learning_rate`."""
    final_rate: float = _between(0.02, 0, 1)
    """The rate at the last step, as a multiple of `learning_rate`."""
    weight_decay: float = _between(0.05, 0, 10)
    beta_2: float = _between(0.99, 0.5, 0.99999)
    frozen_share: float | None = _between(None, 0, 1)
    """How long a pretrained backbone stays frozen at the start."""
    fixed_stride: int | None = _between(None, 0, 64)
    """A pretrained backbone's layers up to this stride never learn. 0 lets all learn."""
    warmup_share: float = _between(0.05, 0, 1)
    """How long the rate rises, at the start and again after unfreezing. At most 500 steps."""
    decay_share: float = _between(0.5, 0, 1)
    """How long the rate falls at the end."""
    ema_decay: float = _between(0.9995, 0, 1)
    """The highest decay of the weights' moving average. 0 turns averaging off."""

    box_weight: float = _between(10.0, 0)
    objectness_weight: float | None = _between(None, 0)
    class_weight: float | None = _between(None, 0)
    teacher_weight: float = _between(1.0, 0)
    """The weight of the loss toward a teacher's outputs. The labels' loss has the weight 1."""
    ignore_iou: float = _between(0.6, 0, 1)
    """A slot that overlaps an ignored object by more than this is not taught to be background."""
    top_k: int = _between(10, 1)
    """The most slots that learn one object."""
    iou_power: float | None = _between(None, 0)
    """Slots are chosen and weighted by √score × IoU to this power."""
    scale_x_y: float = _between(3.0, 1, 3)
    """The side, in cells, of the square in which a cell can put a box's centre."""
    box_voting: bool = True
    """Let the model average the boxes that NMS merges, unless validation shows that it harms."""

    crop: int | None = _between(None, 0, MAX_SIDE)
    """The side of the crops that are trained on; 0 for whole images. Default: from the objects."""
    object_crops: float = _between(0.5, 0, 1)
    """The share of crops that are placed to hold an object."""
    flip: bool | None = None
    """Mirror half the images. Default: yes, unless a class's name says left or right."""
    zoom: float | None = _between(None, 1, 8)
    """The largest factor by which an image grows or shrinks."""
    aspect: float = _between(1.15, 1, 8)
    """The largest factor by which its aspect ratio changes."""
    translate: float = _between(0.1, 0, 1)
    """How far it may move even if it has no room, as a fraction of the input's sides."""
    hue: float = _between(0.02, 0, 0.5)
    """The largest turn of the colour wheel. It is small, since colour may tell classes apart."""
    saturation: float = _between(1.6, 1, 8)
    brightness: float = _between(1.4, 1, 8)
    min_visibility: float = _between(0.3, 0, 1)
    """An object with less of its area in view is ignored."""
    ending_share: float = _between(0.4, 0, 1)
    """How long the changes of zoom, aspect and colour are weaker at the end."""
    ending_strength: float | None = _between(None, 0, 1)
    """Their strength in that ending. Default: higher if a class's objects vary more in size."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if value is None and each.default is None:
                continue
            if each.type in (bool, bool | None):
                if not isinstance(value, bool):
                    raise UserError(f"The recipe's {each.name} must be true or false, not {value}.")
                continue
            low, high = each.metadata["range"]
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (is_number and low <= value <= high and math.isfinite(value)):
                wanted = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
                raise UserError(f"The recipe's {each.name} must be a number {wanted}, not {value}.")
            kind = int if each.type in (int, int | None) else float
            if kind(value) != value:
                raise UserError(f"The recipe's {each.name} must be a whole number, not {value}.")
            object.__setattr__(self, each.name, kind(value))  # JSON takes no NumPy numbers

    def with_defaults(self, defaults: dict[str, Any]) -> Self:
        """A copy in which the settings that are None have these values."""
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a YAML or JSON file that names any of the settings."""
        try:
            settings = yaml.safe_load(read_bytes(Path(path), MEGABYTE))
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise UserError(
                f"{path} is not YAML or JSON: {' '.join(str(error).split())}"
            ) from error
        if not isinstance(settings, Mapping):
            raise UserError(f"{path} is not a recipe. Write lines such as 'learning_rate: 0.001'.")
        names = [each.name for each in fields(cls)]
        for name in settings.keys() - names:
            hint = suggestion(str(name), names)
            raise UserError(f"{path}: a recipe has no setting '{name}'. {hint}")
        try:
            return cls(**{name: _as_number(value) for name, value in settings.items()})
        except UserError as error:
            raise UserError(f"{path}: {error}") from None

    def to_yaml(self) -> str:
        """All the settings, as the text of a file that `read` takes."""
        return yaml.safe_dump(asdict(self), sort_keys=False)


class FullRecipe(Recipe):
    """A recipe with no None left in it, as `defaults.full_recipe` makes it."""

    learning_rate: float
    backbone_rate: float
    frozen_share: float
    fixed_stride: int
    objectness_weight: float
    class_weight: float
    iou_power: float
    crop: int
    flip: bool
    zoom: float
    ending_strength: float


def _as_number(value: Any) -> Any:
    """YAML 1.1 takes `1e-3` for text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value
