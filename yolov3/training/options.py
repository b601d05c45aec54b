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
    """What to start from: a preset, a model file, Darknet weights or a YOLOX .onnx file. The
    presets are yolov3, yolov3-tiny, yolov3-spp, yolov3-resnet18, yolov3-resnet50, yolox-nano,
    yolox-tiny, yolox-s, yolox-m, yolox-darknet53 and yolo-fastest-xl. Default:
    model_data/yolo_weights.h5 if it is there, else yolov3 on a GPU and yolox-nano on a CPU."""
    from_scratch: bool = False
    """Take only the model's layout, and start from random weights. --model may then also name a
    Darknet cfg or yolov3-slim."""
    keep_classes: bool = False
    """Add the data set's new classes to the model. The classes that it has stay as they are."""
    teacher: Annotated[str | Path | None, Parameter(metavar="MODEL")] = None
    """Learn from this model's outputs as well as from the labels. It must have the same heads and
    anchors as the model that is trained."""
    epochs: int | None = None
    """Passes over the training images. Default: 40, and more for a small set."""
    minutes: float | None = None
    """Fit the whole schedule into about this time, instead of a number of epochs."""
    size: SizeOption = None
    """The network's input, N or WxH in multiples of 32. Default: a size that suits the objects."""
    batch_size: int | None = None
    """Images in each optimizer step, over all devices. Default: 8 for each device, or 4 if the
    data set is small."""
    accumulate: int | None = None
    """Split each batch into this many micro-batches and add up their gradients, to save memory.
    Default: as few as fit."""
    patience: int | None = None
    """Stop early, after this many epochs with no better validation AP. Default: never."""
    freeze_epochs: int | None = None
    """Epochs before the backbone is trained too. Default: the recipe's frozen_share."""
    recipe: RecipeOption = None
    """Settings for the schedule, the loss and the augmentation, as in a run's recipe.yaml."""
    learning_rate: float | None = None
    """The highest learning rate of the run. A pretrained backbone gets a fraction of it. Default:
    the recipe's, which depends on the start."""
    flip: bool | None = None
    """Mirror half the images. Turn it off if left and right matter. Default: on, unless a class
    has a name such as turn_left."""
    save_every: int | None = None
    """Also keep the model of every N-th epoch."""
    classes: ClassList = None
    """A file with a class name on each line. If the labels only number their classes, it names
    them. Otherwise it picks and orders the classes to train."""
    unchecked: bool = False
    """Also train on a model's labels that nobody has checked, as 'predict --labels' writes them."""
    anchors: PathOption = None
    """Anchors to train with, as 'yolov3 anchors' writes them. Default: the model's own."""
    batch_norm_epsilon: float | None = None
    """Only for a Keras 2 model: 1e-3 if it was trained in Keras, 1e-5 if it was only converted."""
    precision: Precision = "auto"
    """The number format to compute in. auto is fp16 on a GPU, bf16 on a processor that has it,
    and otherwise fp32."""
    seed: int = 0
    """The seed for the order of the images, their augmentation and any new weights."""
    out: PathOption = None
    """The run's folder. Default: a new one in logs/."""
    resume: bool = False
    """Carry on the run in --out, or the newest unfinished one in logs/. It keeps the options that
    it began with."""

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
