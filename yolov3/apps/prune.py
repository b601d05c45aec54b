"""Prunes a model for one task, trains it back with the original as teacher, and compares them."""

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
from yolov3.models.info import ModelInfo, StoredModel
from yolov3.models.load import default_model, open_detecting_model
from yolov3.models.runs import LOGS, Run, runs_in_logs
from yolov3.models.zoo import PRESETS
from yolov3.support.errors import UserError
from yolov3.support.messages import log, some
from yolov3.support.options import ClassList, PathOption, arguments_of, require_between
from yolov3.support.runtimes import require_keras
from yolov3.training.options import Job, RecipeOption, TrainOptions
from yolov3.training.train import Data, checked_data, joined_cluster, train, training_splits

_COMPARING_SHARE = 0.05  # of the minutes
_TO_CONCLUDE = "after_pruning"  # in run.json: the options of a pruning that is not yet concluded


@dataclass(frozen=True, kw_only=True)
class PruneOptions:
    speedup: float = 2.5
    """How many times as fast the network should be, as measured on this processor."""
    epochs: int | None = None
    """The epochs that the pruned model trains for. Default: as long as the original's run."""
    minutes: float | None = None
    """Fit pruning and recovery into about this time, instead of a number of epochs."""
    int8: bool = False
    """Also write best-int8.xml for OpenVINO, checked as by 'yolov3 export'."""
    classes: ClassList = None
    """A file with a class name on each line. If the labels only number their classes, it names
    them. Otherwise it picks the classes to keep."""
    recipe: RecipeOption = None
    """A recipe file for the training that follows the pruning."""
    seed: int = 0
    """The seed for the order of the images and their augmentation."""
    out: PathOption = None
    """The run's folder. Default: a new one in logs/."""
    resume: bool = False
    """Carry on the pruning in --out, or the newest unfinished one in logs/, with the options that
    it began with."""

    def __post_init__(self) -> None:
        require_between("speedup", self.speedup, 1.1, 100)


@dataclass(frozen=True)
class Pruned:
    """The new run, any int8 file, and how they compare with the original in validation."""

    run: Run
    int8: Path | None
    comparison: Comparison
    int8_failed: bool = False

    def __str__(self) -> str:
        return "\n".join(str(each) for each in (self.comparison, self.int8, self.run.best) if each)


@dataclass(frozen=True)
class _Arguments(PruneOptions):
    model: str | Path | None = None
    data: Data | None = None


@arguments_of(_Arguments)
def prune(model: str | Path | None = None, data: Data | None = None, **options: Any) -> Pruned:
    """Make a smaller, faster model for a data set.

    `model` is by default the newest finished run, and `data` the lists that `voc_annotation.py`
    wrote. The keywords are the options of `yolov3 prune`.
    """
    require_keras()
    settings = PruneOptions(**options)
    if settings.resume:
        run = _stopped_run(settings)
        if not run.read_record()["finished"]:
            train(data, resume=True, out=run.folder)
        return conclude(run, data)
    if settings.int8:
        FORMATS["openvino"].require_libraries("int8")
    original = open_detecting_model(model or default_model(), ImportOptions())
    teacher = str(model if str(model) in PRESETS else original.path)
    job = Job(
        _recovery_options(settings, original, teacher), notes={_TO_CONCLUDE: _chosen(settings)}
    )
    dataset = checked_data(data, job)
    _require_known_classes(dataset, original.info)
    with joined_cluster() as cluster:
        from yolov3.training.lifecycle import begin_run
        from yolov3.training.plan import make_plan
        from yolov3.training.pruning.narrow import narrowed
        from yolov3.training.start import Start, fitted_start

        start = fitted_start(Start(original.build(), original.info), dataset, job.options)
        start = narrowed(make_plan(start, dataset, job.options, cluster), settings.speedup)
        run = begin_run(start, dataset, job, cluster)
    return conclude(run, dataset)


def is_unconcluded(run: Run) -> bool:
    """Whether a run is a pruning that has yet to write its int8 file or its comparison."""
    return run.record_file.is_file() and run.read_record().get(_TO_CONCLUDE) is not None


def conclude(run: Run, data: Data | None = None) -> Pruned:
    """Do what follows a pruned model's recovery: any int8 export, and the comparison."""
    record = run.read_record()
    if not isinstance(data, Dataset):
        data = training_splits(data or record["source"], record["options"]["classes"])
    dataset = with_validation(data)
    wants_int8 = "int8" in record[_TO_CONCLUDE]
    int8 = _int8_export(run, dataset) if wants_int8 else None
    models = [record["options"]["teacher"], run.best, *filter(None, [int8])]
    comparison = compare(models, dataset, split="val")
    run.update_record(**{_TO_CONCLUDE: None})
    return Pruned(run, int8, comparison, int8_failed=wants_int8 and not int8)


def _stopped_run(settings: PruneOptions) -> Run:
    runs = [Run(Path(settings.out))] if settings.out else runs_in_logs()
    stopped = list(filter(is_unconcluded, runs))
    if not stopped:
        raise UserError(
            f"There is no unfinished pruning in {settings.out or LOGS}. Leave out --resume to start"
            " one."
        )
    run = max(stopped, key=lambda run: run.record_file.stat().st_mtime)
    for name, _ in _chosen(settings).items() - run.read_record()[_TO_CONCLUDE].items():
        raise UserError(
            f"{run.folder} resumes with the options that it began with. Leave out --{name}."
        )
    return run


def _chosen(settings: PruneOptions) -> dict[str, str]:
    """The options that are not at their defaults, as text."""
    given = vars(replace(settings, out=None, resume=False))
    return {
        name: str(given[name])
        for name, usual in vars(PruneOptions()).items()
        if given[name] != usual
    }


def _recovery_options(settings: PruneOptions, original: StoredModel, teacher: str) -> TrainOptions:
    shared = {k: v for k, v in vars(settings).items() if k not in ("speedup", "int8")}
    options, own_run = TrainOptions(**shared), Run(original.path.parent)
    if not (options.epochs or options.minutes) and own_run.record_file.is_file():
        own = own_run.read_record().get("options", {})
        options = replace(options, minutes=own.get("minutes"), epochs=own.get("epochs"))
    return replace(
        options,
        model=teacher,
        teacher=teacher,
        minutes=options.minutes and max(0.01, options.minutes * (1 - _COMPARING_SHARE)),
        size=None if original.info.trained_on else original.info.size,
        # Every layer has lost inputs, so all learn from the first step.
        recipe=options.given_recipe.with_defaults({"frozen_share": 0, "fixed_stride": 0}),
    )


def _require_known_classes(dataset: Dataset, info: ModelInfo) -> None:
    unknown = unmatched(dataset.classes, info.classes)
    if unknown:
        raise UserError(
            f"The model lacks classes of {dataset.path}: {some(unknown)}. Train it on them first,"
            " or pick the others with --classes."
        )
    labelled = list(compress(dataset.classes, dataset.box_counts("train")))
    lost = unmatched(info.classes, labelled)
    if lost:
        log.warning(f"The pruned model will not find what the data does not label: {some(lost)}")


def _int8_export(run: Run, dataset: Dataset) -> Path | None:
    path = run.folder / "best-int8.xml"
    try:
        log.info(
            export(
                run.best, format="openvino", precision="int8", data=dataset, out=path, force=True
            )
        )
    except UserError as error:
        log.error(f"Error: {error}")
        return None
    return path
