"""Runs a detector over labelled images and scores it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from utils.boxes import Array
from yolov3.data.class_names import match_classes, require_shared_class
from yolov3.data.dataset import UNSPLIT, Dataset, Sample
from yolov3.data.images import read_image
from yolov3.data.labels import split_named
from yolov3.data.recognise import read_labels
from yolov3.data.splits import with_validation
from yolov3.data.verify import by_split, require_usable, verify
from yolov3.errors import UserError
from yolov3.evaluation.scores import Results, Scores, score
from yolov3.files import write_text
from yolov3.inference.detector import Detector
from yolov3.inference.load import ModelOptions, open_detector
from yolov3.inference.predict import predict_files
from yolov3.messages import count, log, some
from yolov3.models.locate import default_model
from yolov3.models.trained_on import marks
from yolov3.name_files import read_classes

# Low, because AP counts every detection that a user could ever ask for.
SCORING_CONFIDENCE = 0.001


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(ModelOptions):
    split: str | None = None
    """train, val, test or all. Default: test, else val, else the whole set."""
    out: Path | None = None
    """A folder for report.html, which explains the scores, and scores.json."""


def evaluate(model: str | Path | Detector | None, data: str | Path, **options: Any) -> Scores:
    """Score a model on a data set. The options are those of `EvaluateOptions`."""
    settings = EvaluateOptions(**options)
    dataset = _load_split(Path(data), settings)
    model = model or default_model()
    detector = model if isinstance(model, Detector) else open_detector(model, settings)
    results = examine(
        detector, scorable(dataset.samples, dataset, detector.classes), dataset.classes
    )
    if known := set(detector.info.trained_on):
        seen = sum(mark in known for mark in marks([sample.image for sample in results.samples]))
        if seen:
            log.warning(flattery := _flattery(seen, len(results.samples)))
            results = replace(results, warnings=(flattery,))
    if settings.out:
        from yolov3.evaluation.report import write_report

        out, (split,) = Path(settings.out), dataset.splits
        model_path = None if isinstance(model, Detector) else Path(model)
        write_text(out / "scores.json", results.scores.to_json() + "\n")
        write_report(out / "report.html", results, model_path, dataset.path, split)
    return results.scores


def examine(
    detector: Detector,
    samples: Sequence[Sample],
    classes: Sequence[str],
    read: Callable[[Path], Array] = read_image,
) -> Results:
    """Run a detector on samples whose ids index `classes`, matching classes by name."""
    to_data = match_classes(detector.classes, classes)
    results = predict_files(
        replace(detector, confidence=SCORING_CONFIDENCE), [s.image for s in samples], read
    )
    scored, found = [], []
    for sample, result in zip(samples, results, strict=True):
        if isinstance(result, UserError):
            log.warning(f"Not scored: {result}")
            continue
        class_ids = to_data[result.found.class_ids]
        scored.append(sample)
        found.append(
            replace(result.found, class_ids=class_ids, classes=tuple(classes))[class_ids >= 0]
        )
    if not any(sample.counted.any() for sample in scored):
        raise UserError("None of the readable images has an object of the model's classes to find.")
    return Results(scored, found, tuple(classes), score(scored, found, classes), detector)


def _flattery(seen: int, images: int) -> str:
    return (
        f"The model was trained on {seen:,} of these {count(images, 'image')}, so the scores"
        " flatter it. Score pictures that it has not seen."
    )


def _load_split(path: Path, options: EvaluateOptions) -> Dataset:
    labelling = read_labels(path, read_classes(Path(options.classes)) if options.classes else None)
    names = list(by_split(labelling))
    # Naming a training list asks for that list, though it brings its siblings along.
    wanted = options.split or (split_named(path.stem) if path.suffix == ".txt" else None)
    wanted = {"valid": "val", "validation": "val"}.get(wanted or "", wanted)
    wanted = wanted or next((name for name in ("test", "val") if name in names), UNSPLIT)

    def load(splits: Collection[str]) -> Dataset:
        return require_usable(verify(labelling, labelling.classes(), splits))

    if wanted == UNSPLIT:
        dataset = load(names)
        samples = list({sample.image: sample for sample in dataset.samples}.values())
    elif wanted in names:
        samples = (dataset := load([wanted])).samples
    elif wanted in ("train", "val") and {"train", UNSPLIT} & set(names):
        samples = (
            dataset := with_validation(load(["train" if "train" in names else UNSPLIT]))
        ).splits[wanted]
    else:
        raise UserError(
            f"{path} has no {wanted} split, only: {', '.join(names) or 'none'}. If"
            " voc_annotation.py made one, name its list, such as 2007_test.txt."
        )
    what = "the whole set" if wanted == UNSPLIT else f"the {wanted} split"
    log.info(f"Scoring {what} of {path}: {count(len(samples), 'image')}.")
    return replace(dataset, splits={wanted: samples})


def scorable(
    samples: Sequence[Sample], dataset: Dataset, model_classes: Sequence[str]
) -> list[Sample]:
    """The samples that people labelled, with classes that the model lacks left unscored."""
    if not (checked := [sample for sample in samples if not sample.by_model]):
        raise UserError(
            f"A model wrote all these labels of {dataset.path}, so they cannot judge one. Correct"
            " or confirm some first."
        )
    if len(checked) < len(samples):
        log.warning(f"Not scored: {count(len(samples) - len(checked), 'model-labelled image')}.")
    to_data = require_shared_class(dataset.path, dataset.classes, model_classes)
    known = np.isin(np.arange(len(dataset.classes)), to_data)
    if unknown := [
        name for name, matched in zip(dataset.classes, known, strict=True) if not matched
    ]:
        log.warning(f"Not scored, since the model has no such class: {some(unknown, 20)}")
    if unused := [name for name, place in zip(model_classes, to_data, strict=True) if place < 0]:
        log.warning(f"Not scored, since the data set has no such class: {some(unused, 20)}")
    return [replace(s, difficult=s.difficult | ~known[s.class_ids]) for s in checked]
