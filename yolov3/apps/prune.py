"""Prunes a model for one task, trains it back with the original as teacher, and compares them."""

import time
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from yolov3.data.class_names import unmatched
from yolov3.data.dataset import Dataset
from yolov3.data.splits.assign import with_validation
from yolov3.evaluation.compare import Comparison, compare
from yolov3.exporting.export import export
from yolov3.exporting.formats import FORMATS
from yolov3.models.import_options import ImportOptions
from yolov3.models.info import ModelInfo
from yolov3.models.load import default_model, open_detecting_model
from yolov3.models.runs import Run
from yolov3.models.zoo import PRESETS
from yolov3.support.errors import UserError
from yolov3.support.messages import log, some
from yolov3.support.options import ClassList, PathOption, arguments_of, require_between
from yolov3.support.runtimes import load_keras, require_keras
from yolov3.training.options import RecipeOption, TrainOptions
from yolov3.training.record import require_no_run
from yolov3.training.train import Data, describe, start_run, training_splits

_COMPARING_SHARE = 0.05  # of the minutes


@dataclass(frozen=True, kw_only=True)
class PruneOptions:
    speedup: float = 2.5
    """How many times as fast the network should be, as measured on this processor."""
    epochs: int | None = None
    """Passes over the training images, to recover. Default: as long as the model's own run."""
    minutes: float | None = None
    """Fit pruning and recovery into about this time, instead of a number of epochs."""
    int8: bool = False
    """Also write best-int8.xml for OpenVINO, checked as by 'yolov3 export'."""
    classes: ClassList = None
    """A class list: it names the data set's numbered classes, or picks named ones."""
    recipe: RecipeOption = None
    """Settings for the recovery, as for training."""
    seed: int = 0
    """Decides the order and the augmentation."""
    out: PathOption = None
    """The run's folder. Default: a new one in logs/."""

    def __post_init__(self) -> None:
        require_between("speedup", self.speedup, 1.1, 100)


@dataclass(frozen=True)
class Pruned:
    """The new run, and the original beside it and any int8 file, on the validation images."""

    run: Run
    int8: Path | None
    comparison: Comparison


@dataclass(frozen=True)
class _Arguments(PruneOptions):
    model: str | Path | None
    data: Data | None = None


@arguments_of(_Arguments)
def prune(model: str | Path | None, data: Data | None = None, **options: Any) -> Pruned:
    """A smaller model for a data set. The keywords are the options of `yolov3 prune`."""
    require_keras()
    started, settings = time.monotonic(), PruneOptions(**options)
    shared = {k: v for k, v in vars(settings).items() if k not in ("speedup", "int8")}
    training = TrainOptions(**shared)
    if settings.out:
        require_no_run(Path(settings.out))
    if settings.int8:
        FORMATS["openvino"].require_libraries("int8")
    original = open_detecting_model(model or default_model(), ImportOptions())
    original.graph()  # which refuses a layer that only Keras knows
    dataset = with_validation(training_splits(data, training))
    _require_known_classes(dataset, original.info)
    training = replace(
        training,
        model=original.path,
        teacher=original.path,
        size=None if original.info.trained_on else original.info.size,
        # Every layer has lost inputs, so all learn from the first step.
        recipe=training.full_recipe.with_defaults({"frozen_share": 0}),
    )
    if str(model) in PRESETS:
        training = replace(training, model=model, teacher=model)
    if not (settings.epochs or settings.minutes):
        training = _as_long_as(Run(original.path.parent), training)
    warnings = describe(dataset, training)

    load_keras()
    from yolov3.training.pruning.narrow import narrowed_network

    network = narrowed_network(dataset, training, settings.speedup)
    minutes = training.minutes and max(0.01, training.minutes * (1 - _COMPARING_SHARE))
    run = start_run(dataset, replace(training, model=network, minutes=minutes), started, warnings)
    int8 = _int8_export(run, dataset) if settings.int8 else None
    models: list[str | Path] = [str(training.teacher), run.best, *filter(None, [int8])]
    return Pruned(run, int8, compare(models, dataset, split="val"))


def _require_known_classes(dataset: Dataset, info: ModelInfo) -> None:
    if unknown := unmatched(dataset.classes, info.classes):
        raise UserError(
            f"The model lacks classes of {dataset.path}: {some(unknown)}. Train it on them first,"
            " or pick the others with --classes."
        )
    labelled = list(compress(dataset.classes, dataset.box_counts("train")))
    if lost := unmatched(info.classes, labelled):
        log.warning(f"The pruned model will not find what the data does not label: {some(lost)}")


def _as_long_as(run: Run, options: TrainOptions) -> TrainOptions:
    """With the minutes or epochs of the run that a model lies in, if it does."""
    own = run.read_record().get("options", {}) if run.record_file.is_file() else {}
    return replace(options, minutes=own.get("minutes"), epochs=own.get("epochs"))


def _int8_export(run: Run, dataset: Dataset) -> Path | None:
    path = run.folder / "best-int8.xml"
    try:
        log.info(export(run.best, format="openvino", precision="int8", data=dataset, out=path))
    except UserError as error:
        log.error(f"Error: {error}")
        return None
    return path
