"""Runs a detector over labelled images and scores it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from utils.boxes import Array
from yolov3.data.class_names import match_classes, require_shared_class
from yolov3.data.dataset import Dataset, Sample
from yolov3.evaluation.scores import Results, Scores, score
from yolov3.evaluation.split import read_split
from yolov3.inference.detector import Detector
from yolov3.inference.load import ModelOptions, adjusted, open_detector
from yolov3.inference.postprocess import DEFAULT_MAX_DETECTIONS
from yolov3.media.reading import Reading, image_batches
from yolov3.models.formats.exported import is_exported
from yolov3.models.import_options import ImportOptions, list_title
from yolov3.models.load import default_model, require_agreement
from yolov3.models.trained_on import image_hashes
from yolov3.support.errors import UserError
from yolov3.support.files import write_text
from yolov3.support.messages import count, log, progress, some
from yolov3.support.name_files import class_list, read_classes
from yolov3.support.options import (
    ClassList,
    PathOption,
    arguments_of,
    optional_path,
    require_between,
)
from yolov3.support.outputs import own_file

Model: TypeAlias = str | Path | Detector

# Low, because AP counts every detection that a user could ever ask for.
SCORING_CONFIDENCE = 0.001
# The limit on detections grows with the objects in the fullest image.
_DETECTIONS_PER_OBJECT = 3


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(ModelOptions):
    classes: ClassList = None
    """A class list for whichever has none: labels that only number their classes, Darknet weights
    or a Keras 2 file, or both."""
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
    """Score a model on a data set. The keywords are the options of `yolov3 evaluate`."""
    model = model or default_model()
    dataset, (detector,) = open_models([model], data, options)
    (results,) = scored([detector], dataset, detector.reported_classes)
    if out := optional_path(options.get("out")):
        from yolov3.evaluation.report import write_report

        (split,) = dataset.splits
        with results_page(out, results.scores.to_json()) as path:
            write_report(path, results, shown_path(model), dataset.path, split)
    return results.scores


def results_page(out: Path, scores_json: str) -> AbstractContextManager[Path]:
    """Write the scores into a folder, and give the path for the page that explains them."""
    with own_file(out / "scores.json") as path:
        write_text(path, scores_json + "\n")
    return own_file(out / "report.html")


def open_models(
    models: Sequence[Model], data: str | Path | Dataset, options: dict[str, Any]
) -> tuple[Dataset, list[Detector]]:
    """The split to score, and each model as some `EvaluateOptions` set it up."""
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
    """Each detector's results on some of a set's classes, with any warning of leakage."""
    samples, every = scorable(dataset.samples, dataset, classes), list[Results]()
    for number, detector in enumerate(detectors, 1):
        results = evaluate_samples(detector, samples, dataset.classes)
        if warning := _leakage_warning(
            results, f"Model {number}" if detectors[1:] else "The model"
        ):
            log.warning(warning)
            results = replace(results, warnings=(warning,))
        every.append(results)
        samples = list(results.samples)  # those that could be read
    return every


def shown_path(model: Model) -> Path | None:
    return None if isinstance(model, Detector) else Path(model)


def evaluate_samples(
    detector: Detector,
    samples: Sequence[Sample],
    classes: Sequence[str],
    read: Callable[[Path], Array] | None = None,
) -> Results:
    """Run a detector on samples whose ids index `classes`, matching classes by name."""
    to_data = match_classes(detector.classes, classes)
    most = max((len(sample.boxes) for sample in samples), default=0)
    limit = detector.max_detections or max(DEFAULT_MAX_DETECTIONS, _DETECTIONS_PER_OBJECT * most)
    scoring = replace(detector, confidence=SCORING_CONFIDENCE, max_detections=limit)
    reading = Reading(file=lambda path: (read(path), 1)) if read else detector.reading()
    batches = image_batches([sample.image for sample in samples], reading)
    results = scoring.predict_batches(batches, lambda error: log.warning(f"Not scored: {error}"))
    by_path = {x.source: x for x in progress(results, "Detecting", "image", total=len(samples))}
    read_samples, found = [], []
    for sample in samples:
        if (result := by_path.get(str(sample.image))) is None:
            continue
        class_ids = to_data[result.class_ids]
        read_samples.append(sample)
        judged = (class_ids >= 0) & ~np.isin(class_ids, sample.unlabelled)
        found.append(replace(result, class_ids=class_ids, classes=tuple(classes))[judged])
    if not any(sample.counted.any() for sample in read_samples):
        raise UserError("None of the readable images has an object of the model's classes to find.")
    scores = score(read_samples, found, classes, max(detector.confidence, SCORING_CONFIDENCE))
    return Results(read_samples, found, tuple(classes), scores, detector)


def _leakage_warning(results: Results, model: str) -> str | None:
    trained_on = set(results.detector.info.trained_on)
    images = [sample.image for sample in results.samples]
    if trained_on and (seen := sum(digest in trained_on for digest in image_hashes(images))):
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


def scorable(
    samples: Sequence[Sample], dataset: Dataset, model_classes: Sequence[str]
) -> list[Sample]:
    """The samples that people labelled, with classes that the model lacks left unscored."""
    if not (checked := [sample for sample in samples if not sample.model_labelled]):
        raise UserError(
            f"A model wrote all these labels of {dataset.path}, so they cannot score one. Correct"
            " or confirm some first."
        )
    if len(checked) < len(samples):
        log.warning(f"Not scored: {count(len(samples) - len(checked), 'model-labelled image')}.")
    to_data = require_shared_class(dataset.path, dataset.classes, model_classes)
    known = np.isin(np.arange(len(dataset.classes)), to_data)
    if unknown := list(compress(dataset.classes, ~known)):
        log.warning(f"Not scored, since the model has no such class: {some(unknown, 20)}")
    if unused := list(compress(model_classes, to_data < 0)):
        log.warning(f"Not scored, since the data set has no such class: {some(unused, 20)}")
    return [replace(s, difficult=s.difficult | ~known[s.class_ids]) for s in checked]
