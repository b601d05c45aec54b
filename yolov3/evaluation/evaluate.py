"""`yolov3.evaluate`: opens a model and a data set, and scores the one on the other."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from yolov3.data.dataset import Dataset
from yolov3.evaluation.report import write_report
from yolov3.evaluation.results import SCORING_CONFIDENCE, Results, evaluate_samples, scorable
from yolov3.evaluation.scores import Scores
from yolov3.evaluation.split import read_split
from yolov3.inference.detector import Detector
from yolov3.inference.load import ModelOptions, adjusted, open_detector
from yolov3.models.formats.exported import is_exported
from yolov3.models.import_options import ImportOptions, list_title
from yolov3.models.load import default_model, require_agreement
from yolov3.models.trained_on import image_hashes
from yolov3.support.errors import UserError
from yolov3.support.files import write_text
from yolov3.support.messages import count, log
from yolov3.support.name_files import class_list, read_classes
from yolov3.support.options import (
    ClassList,
    PathOption,
    arguments_of,
    require_between,
)
from yolov3.support.outputs import own_file

Model: TypeAlias = str | Path | Detector


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(ModelOptions):
    classes: ClassList = None
    """A file of class names, one a line. It is needed when the labels only number their classes,
    or when the model has no names, as Darknet weights and Keras 2 files have none."""
    confidence: float | None = None
    """The threshold for precision, recall, F1 and the report's counts and images. AP does not
    depend on it. Default: the model's own, else 0.25."""
    split: str | None = None
    """train, val, test or all. Default: test, else val, else the whole set."""
    out: PathOption = None
    """A folder for report.html, which explains the scores, and scores.json."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("confidence", self.confidence, SCORING_CONFIDENCE, 1)


@dataclass(frozen=True)
class _Arguments(EvaluateOptions):
    model: Model | None
    data: str | Path | Dataset


@arguments_of(_Arguments)
def evaluate(model: Model | None, data: str | Path | Dataset, **options: Any) -> Scores:
    """Score a model on a data set.

    Args:
        model: A preset's name, a model file or a `Detector`. None is the newest finished run.
        data: A data set's folder, its label file, or a `Dataset`.
        options: Those of `yolov3 evaluate`, such as `split="test"` or `out="report"`.
    """
    model = model or default_model()
    dataset, (detector,) = open_models([model], data, options)
    (results,) = scored([detector], dataset, detector.reported_classes)
    if out := options.get("out"):
        with results_page(Path(out), results.scores.to_json()) as path:
            write_report(path, results, shown_path(model), dataset.path, *dataset.splits)
    return results.scores


def results_page(out: Path, scores_json: str) -> AbstractContextManager[Path]:
    """Write the scores into a folder, and give the path for the page that explains them."""
    with own_file(out / "scores.json") as path:
        write_text(path, scores_json + "\n")
    return own_file(out / "report.html")


def open_models(
    models: Sequence[Model], data: str | Path | Dataset, options: dict[str, Any]
) -> tuple[Dataset, list[Detector]]:
    """Read the split to score, and load each model. `options` are fields of `EvaluateOptions`."""
    settings = EvaluateOptions(**options)
    given = class_list(settings.classes)
    dataset, numbered = read_split(data, settings.split, given)
    if given and numbered:
        log.info(f"{list_title(settings.classes)} names the classes of {dataset.path}.")
    fits_data = given == dataset.classes

    def opened(model: Model) -> Detector:
        if isinstance(model, Detector):
            if not fits_data:
                require_agreement(Path("the Detector"), model.info, ImportOptions(classes=given))
            own = {name: options[name] for name in options.keys() - {"classes", "split", "out"}}
            return adjusted(model, **own)
        if fits_data:
            return _open_naming_if_needed(model, settings, dataset.classes)
        return open_detector(model, settings, settings.confidence)

    return dataset, list(map(opened, models))


def scored(
    detectors: Sequence[Detector], dataset: Dataset, classes: Sequence[str]
) -> list[Results]:
    """Each detector's results for `classes`. It warns if one was trained on these images."""
    samples, every = scorable(dataset.samples, dataset, classes), list[Results]()
    for number, detector in enumerate(detectors, 1):
        results = evaluate_samples(detector, samples, dataset.classes)
        warning = _leakage_warning(results, f"Model {number}" if detectors[1:] else "The model")
        if warning:
            log.warning(warning)
            results = replace(results, warnings=(warning,))
        every.append(results)
        samples = list(results.samples)  # those that could be read
    return every


def shown_path(model: Model) -> Path | None:
    """The path by which a model was named. A `Detector` has none."""
    return None if isinstance(model, Detector) else Path(model)


def _leakage_warning(results: Results, model: str) -> str | None:
    trained_on = set(results.detector.info.trained_on)
    images = [sample.image for sample in results.samples]
    seen = sum(digest in trained_on for digest in image_hashes(images)) if trained_on else 0
    if seen:
        return (
            f"{model} was trained on {seen:,} of these {count(len(images), 'image')}, so the"
            " scores are too optimistic. Score images that it has not seen."
        )
    return None


def _open_naming_if_needed(
    model: str | Path, settings: EvaluateOptions, names: tuple[str, ...]
) -> Detector:
    """Open a model with the data set's class list, unless it has names of its own."""
    without_list = replace(settings, classes=None)
    lists_beside = map(read_classes, Path(model).parent.glob("[!.]*.names"))
    if is_exported(model) or any(len(x) == len(names) and {*x} & {*names} for x in lists_beside):
        return open_detector(model, without_list, settings.confidence)
    try:
        return open_detector(model, settings, settings.confidence)
    except UserError:  # it holds other names, or has another number of classes
        with suppress(UserError):
            return open_detector(model, without_list, settings.confidence)
        raise
