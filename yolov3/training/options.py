"""Every training option, for the command line and for Python alike."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeAlias

from cyclopts import Parameter

from yolov3.support.errors import UserError
from yolov3.support.options import (
    ClassList,
    PathOption,
    Precision,
    SizeOption,
    parse_size,
    require_between,
    require_choice,
)
from yolov3.training.callbacks.callback import Callback
from yolov3.training.data.transforms import Transform
from yolov3.training.recipe import Recipe

RecipeOption: TypeAlias = Annotated[
    Path | str | Recipe | None, Parameter(metavar="FILE", accepts_keys=False)
]


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    IN_RECIPE: ClassVar = ("learning_rate", "flip")

    model: Annotated[str | Path | Callable[..., Any] | None, Parameter(metavar="MODEL")] = None
    """What to start from: a preset (yolov3, yolov3-tiny, yolov3-spp, yolo-fastest-xl,
    yolov3-resnet18, yolov3-resnet50), a model file or Darknet weights. Default:
    model_data/yolo_weights.h5 if it is there, else yolov3 on a GPU and yolov3-tiny on a CPU."""
    from_scratch: bool = False
    """Take only the model's layout and start from random weights. The model may then also be a
    Darknet cfg or yolov3-slim."""
    keep_classes: bool = False
    """Add the data set's new classes to the model, and leave those that it has as they are."""
    teacher: Annotated[str | Path | None, Parameter(metavar="MODEL")] = None
    """Also learn from the outputs of this model, which has the same heads."""
    epochs: int | None = None
    """Passes over the training images. Default: 40, and more for a small set."""
    minutes: float | None = None
    """Fit the whole schedule into about this time, instead of a number of epochs."""
    size: SizeOption = None
    """The network's input, N or WxH in multiples of 32. Default: from the objects' sizes."""
    batch_size: int | None = None
    """Images in each optimizer step, over all devices. Default: 8 a device, and 4 for a
    small set."""
    accumulate: int | None = None
    """Split each batch into this many micro-batches and add up their gradients, to save memory.
    Default: as few as fit."""
    patience: int | None = None
    """Stop early, after this many epochs with no better validation AP. Default: never."""
    freeze_epochs: int | None = None
    """Epochs before the backbone is trained too. Default: a tenth of the run, or all
    of it for a set of under 40 objects."""
    recipe: RecipeOption = None
    """Settings for the schedule, the loss and the augmentation, as in a run's recipe.yaml."""
    learning_rate: float | None = None
    """The peak rate. A pretrained backbone gets a fraction of it. Default: 0.0003, and 0.001
    for new heads."""
    flip: bool | None = None
    """Mirror half the images. Turn it off if left and right matter. Default: on, unless a class
    has a name such as turn_left."""
    save_every: int | None = None
    """Also keep the model of every N-th epoch."""
    classes: ClassList = None
    """A class list: it names numbered classes, or picks and orders named ones."""
    anchors: PathOption = None
    """Anchors to train with, as 'yolov3 anchors' writes them. Default: the model's own."""
    batch_norm_epsilon: float | None = None
    """For a Keras 2 file: 1e-3 if it was trained there, 1e-5 if only converted."""
    precision: Precision = "auto"
    """auto is bf16 on a processor that has it, fp16 on a GPU, else fp32."""
    seed: int = 0
    """Decides the order, the augmentation and any new weights."""
    out: PathOption = None
    """The run's folder. Default: a new one in logs/."""
    resume: bool = False
    """Carry on the run in --out, or the newest unfinished one in logs/, with its own options."""

    def __post_init__(self) -> None:
        if self.epochs is not None and self.minutes is not None:
            raise UserError("Give --epochs or --minutes, not both.")
        if self.keep_classes and (
            self.from_scratch or self.anchors or self.teacher or self.freeze_epochs is not None
        ):
            raise UserError(
                "--keep-classes leaves the model's own layers and anchors as they are. Leave out"
                " --from-scratch, --anchors, --freeze-epochs and --teacher."
            )
        if self.size is not None:
            parse_size(self.size, 1 if self.model else 32)  # a named model checks its own multiple
        require_between("epochs", self.epochs, 1)
        require_between("minutes", self.minutes, 0.01, 1e6)
        require_between("batch-size", self.batch_size, 1, 4096)
        require_between("accumulate", self.accumulate, 1)
        require_between("patience", self.patience, 1)
        require_between("freeze-epochs", self.freeze_epochs, 0)
        require_between("learning-rate", self.learning_rate, 1e-9, 1)
        require_between("save-every", self.save_every, 1)
        require_between("seed", self.seed, 0, 2**32 - 1)
        require_choice("precision", self.precision, Precision)

    @property
    def given_recipe(self) -> Recipe:
        """The settings that the user gave, in a recipe or as options. The others are defaults."""
        recipe = Recipe.read(self.recipe) if isinstance(self.recipe, str | Path) else self.recipe
        if not isinstance(recipe, Recipe | None):
            raise UserError(f"A recipe is a yolov3.Recipe or a file's path, not {recipe!r}.")
        given = {name: getattr(self, name) for name in self.IN_RECIPE}
        return replace(recipe or Recipe(), **{k: v for k, v in given.items() if v is not None})

    def with_recipe(self) -> Self:
        """The same options, with the recipe's file read once and for all."""
        return replace(self, recipe=self.given_recipe)


@dataclass(frozen=True)
class Job:
    """All that a caller asks of a run."""

    options: TrainOptions
    callbacks: Sequence[Callback] = ()
    transform: Transform | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    """Further entries for `run.json`."""
    started: float = field(default_factory=lambda: time.monotonic())
    """The moment that `--minutes` count from."""
