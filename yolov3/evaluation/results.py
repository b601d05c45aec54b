"""Runs a detector over labelled images, and holds what it found beside the labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from utils.boxes import Array
from yolov3.data.class_names import match_classes, require_shared_class
from yolov3.data.dataset import Dataset, Sample
from yolov3.detections import Detections
from yolov3.evaluation.coco import Matcher
from yolov3.evaluation.scores import Scores, score
from yolov3.inference.detector import Detector
from yolov3.inference.postprocess import DEFAULT_MAX_DETECTIONS
from yolov3.media.reading import Reading, image_batches
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, progress, some

# This is low, because AP counts every detection that a user could ever ask for.
SCORING_CONFIDENCE = 0.001
# The limit on detections grows with the number of objects in the fullest image.
_DETECTIONS_PER_OBJECT = 3


@dataclass(frozen=True)
class Results:
    """What a detector found in some labelled images. All class ids index `classes`."""

    samples: Sequence[Sample]
    found: Sequence[Detections]
    classes: tuple[str, ...]
    detector: Detector
    warnings: tuple[str, ...] = ()

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.samples, self.found)

    @cached_property
    def scores(self) -> Scores:
        return score(self.matcher, self.classes, max(self.detector.confidence, SCORING_CONFIDENCE))


def evaluate_samples(
    detector: Detector,
    samples: Sequence[Sample],
    classes: Sequence[str],
    read: Callable[[Path], Array] | None = None,
) -> Results:
    """Run a detector on samples whose class ids index `classes`.

    The detector's classes are matched to those by name. `read` replaces the reading of an image
    file. An image that cannot be read is left out, with a warning.
    """
    to_data = match_classes(detector.classes, classes)
    most = max((len(sample.boxes) for sample in samples), default=0)
    limit = detector.max_detections or max(DEFAULT_MAX_DETECTIONS, _DETECTIONS_PER_OBJECT * most)
    scoring = replace(detector, max_detections=limit).with_confidence(SCORING_CONFIDENCE)
    reading = Reading(file=lambda path: (read(path), 1)) if read else detector.reading()
    batches = image_batches([sample.image for sample in samples], reading)
    results = scoring.predict_batches(batches, lambda error: log.warning(f"Not scored: {error}"))
    by_path = {x.source: x for x in progress(results, "Detecting", "image", total=len(samples))}
    read_samples, found = [], []
    for sample in samples:
        result = by_path.get(str(sample.image))
        if result is None:
            continue
        class_ids = to_data[result.class_ids]
        read_samples.append(sample)
        judged = (class_ids >= 0) & ~np.isin(class_ids, sample.unlabelled)
        found.append(replace(result, class_ids=class_ids, classes=tuple(classes))[judged])
    if not any(sample.counted.any() for sample in read_samples):
        raise UserError("None of the readable images has an object of the model's classes to find.")
    return Results(read_samples, found, tuple(classes), detector)


def scorable(
    samples: Sequence[Sample], dataset: Dataset, model_classes: Sequence[str]
) -> list[Sample]:
    """The samples that people labelled. Objects of a class that the model lacks will not count."""
    checked = [sample for sample in samples if not sample.model_labelled]
    if not checked:
        raise UserError(
            f"A model wrote all these labels of {dataset.path}, so they cannot be used to score a"
            " model. Correct or confirm some first."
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
