"""Scores several models on the same images, and says whether they really differ."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from utils.boxes import Array
from yolov3.data.class_names import match_classes
from yolov3.data.dataset import Dataset, Sample
from yolov3.evaluation.bootstrap import middle_95, resampled_ap
from yolov3.evaluation.evaluate import (
    EvaluateOptions,
    Model,
    open_models,
    results_page,
    scored,
    shown_path,
)
from yolov3.evaluation.gallery import differing_images
from yolov3.evaluation.report import render, split_title
from yolov3.evaluation.results import Results
from yolov3.evaluation.scores import Scores
from yolov3.inference.detector import Detector
from yolov3.models.runs import Run
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, some, table
from yolov3.support.options import arguments_of

_TIMED_IMAGES, _TIMED_SECONDS, _MIN_ROUNDS = 8, 2, 2
FEW_IMAGES = 20


class Difference(NamedTuple):
    """A model's score minus the first model's, with its 95% interval from a paired bootstrap."""

    value: float
    low: float
    high: float

    @property
    def is_real(self) -> bool:
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        return f"{self.value:+.3f} ({self.low:+.3f} to {self.high:+.3f})"


@dataclass(frozen=True)
class Contender:
    """One model's figures."""

    name: str
    scores: Scores
    milliseconds: float
    """From a file to boxes, for one image at a time."""
    network_milliseconds: float
    megabytes: float | None
    """The size of its files. None for a `Detector` or a preset."""
    ap_difference: Difference | None = None
    ap50_difference: Difference | None = None


@dataclass(frozen=True)
class Comparison:
    """Models in the order that they were given. Each is set against the first."""

    models: tuple[Contender, ...]

    @property
    def rows(self) -> list[list[str]]:
        """A table, with its header."""
        header = ["Model", "AP", "AP50", "F1", "ms an image", "ms in the network", "MB"]
        return [header] + [
            [
                each.name,
                *(f"{x:.3f}" for x in (each.scores.ap, each.scores.ap50, each.scores.f1)),
                *(f"{x:.1f}" for x in (each.milliseconds, each.network_milliseconds)),
                "" if each.megabytes is None else f"{each.megabytes:.1f}",
            ]
            for each in self.models
        ]

    @property
    def verdicts(self) -> list[str]:
        """A plain sentence on each model after the first."""
        first, *others = self.models
        verdict = _verdict if self.has_intervals else _no_verdict
        return [verdict(first, each) for each in others]

    @property
    def has_intervals(self) -> bool:
        """Whether there are enough images for a bootstrap interval to mean anything."""
        return self.models[0].scores.images >= FEW_IMAGES

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def __str__(self) -> str:
        lines = [table(self.rows), *self.verdicts]
        if self.has_intervals:
            lines.append("In brackets is the 95% interval, from resampling these images.")
        return "\n".join(lines)


@dataclass(frozen=True)
class _Arguments(EvaluateOptions):
    models: Sequence[Model]
    data: str | Path | Dataset


@arguments_of(_Arguments)
def compare(models: Sequence[Model], data: str | Path | Dataset, **options: Any) -> Comparison:
    """Score and time two or more models on the same images, and set each against the first.

    Only the classes that every model has are scored. Each model, `data` and the keywords are as
    for `evaluate`.
    """
    if not isinstance(models, list | tuple) or len(models) < 2:
        raise UserError("Give a list of two or more models to compare.")
    dataset, detectors = open_models(models, data, options)
    known = [match_classes(dataset.classes, each.reported_classes) >= 0 for each in detectors]
    shared = np.array(dataset.classes)[np.all(known, axis=0)].tolist()
    if not shared:
        raise UserError(f"No class of {dataset.path} ({some(dataset.classes)}) is in every model.")
    names, results = _names(models), scored(detectors, dataset, shared)
    timings = _milliseconds(detectors, results[0].samples[:_TIMED_IMAGES])
    resamples = [resampled_ap(each.matcher) for each in results]

    def contender(index: int) -> Contender:
        own, first, gains = (
            results[index].scores,
            results[0].scores,
            resamples[index] - resamples[0],
        )
        ap = Difference(own.ap - first.ap, *middle_95(gains.mean(axis=1)))
        ap50 = Difference(own.ap50 - first.ap50, *middle_95(gains[:, 0]))
        differences = (ap, ap50) if index else (None, None)
        whole, network = timings[index]
        return Contender(names[index], own, whole, network, _megabytes(models[index]), *differences)

    comparison = Comparison(tuple(map(contender, range(len(models)))))
    if out := options.get("out"):
        with results_page(Path(out), comparison.to_json()) as path:
            _write_page(path, comparison, results, dataset)
    return comparison


def _write_page(
    path: Path, comparison: Comparison, results: Sequence[Results], dataset: Dataset
) -> None:
    render(
        path,
        "comparison.html",
        comparison=comparison,
        data=dataset.path.resolve().name,
        split=split_title(*dataset.splits),
        warnings=[warning for each in results for warning in each.warnings],
        images=differing_images(results),
    )
    log.info(f"The report is {path}")


def _verdict(first: Contender, other: Contender) -> str:
    assert other.ap_difference and other.ap50_difference
    figures = f"AP {other.ap_difference}, AP50 {other.ap50_difference}."
    ap, ap50 = (
        ("better" if each.value > 0 else "worse") if each.is_real else ""
        for each in (other.ap_difference, other.ap50_difference)
    )
    if ap and ap50 in (ap, ""):
        return f"{other.name} is {ap} than {first.name}, by more than chance: {figures}"
    if ap50:
        tightness = f"is {ap}" if ap else "may differ by chance"
        return (
            f"{other.name} is {ap50} than {first.name} in AP50, while its AP {tightness}: {figures}"
        )
    return f"The difference between {other.name} and {first.name} may well be chance: {figures}"


def _no_verdict(first: Contender, other: Contender) -> str:
    """Resamples of a few images vary too little, so their interval would overstate the evidence."""
    ap, ap50 = other.scores.ap - first.scores.ap, other.scores.ap50 - first.scores.ap50
    return (
        f"{other.name} differs from {first.name} by {ap:+.3f} in AP and {ap50:+.3f} in AP50, on"
        f" only {count(first.scores.images, 'image')}. It takes at least {FEW_IMAGES} images to"
        " tell a real difference from chance."
    )


def _names(models: Sequence[Model]) -> list[str]:
    """The shortest endings of their paths that tell the models apart."""
    paths = [shown_path(model) or Path(f"model {number}") for number, model in enumerate(models, 1)]
    for depth in range(1, max(len(path.absolute().parts) for path in paths) + 1):
        names = ["/".join(path.absolute().parts[-depth:]) for path in paths]
        if len(set(names)) == len(set(map(Path.absolute, paths))):
            break
    return names


def _megabytes(model: Model) -> float | None:
    path = shown_path(model)
    if not path or not path.exists():
        return None
    path = Run(path).best if path.is_dir() else path
    files = [path, path.with_suffix(".bin")] if path.suffix == ".xml" else [path]
    return sum(file.stat().st_size for file in files) / 1e6


def _milliseconds(detectors: Sequence[Detector], samples: Sequence[Sample]) -> list[list[float]]:
    """Each model's time for an image and for its network. Models take turns, to share the noise."""

    def seconds(detector: Detector) -> tuple[float, float]:
        def timed(images: Array) -> Sequence[Array]:
            start, outputs = time.perf_counter(), detector.engine(images)
            in_network.append(time.perf_counter() - start)
            return outputs

        engine = replace(detector.engine, run=timed, concurrent=lambda _: None)
        watched, in_network = replace(detector, engine=engine), list[float]()
        start = time.perf_counter()
        for sample in samples:
            watched.predict(sample.image)
        return time.perf_counter() - start, sum(in_network)

    rounds, end = list[list[tuple[float, float]]](), time.perf_counter() + _TIMED_SECONDS
    while len(rounds) < _MIN_ROUNDS or (time.perf_counter() < end and len(rounds) < 9):
        rounds.append(list(map(seconds, detectors)))
    return list((1000 * np.median(rounds, axis=0) / len(samples)).tolist())
