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
from yolov3.evaluation.scores import Scores
from yolov3.inference.detector import Detector
from yolov3.models.runs import Run
from yolov3.support.errors import UserError
from yolov3.support.messages import count, some, table
from yolov3.support.options import arguments_of

_TIMED_IMAGES, _TIMED_SECONDS, _MIN_ROUNDS = 8, 2, 2
FEW_IMAGES = 20


class Difference(NamedTuple):
    """A model's score less the first model's, and the 95% interval of a paired bootstrap."""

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
    """Of its files, if it was named by one."""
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
    """Score and time models on the same images and the classes that all of them have.

    The keywords are the options of `yolov3 evaluate`.
    """
    if not isinstance(models, list | tuple) or len(models) < 2:
        raise UserError("Give a list of two or more models to compare.")
    dataset, detectors = open_models(models, data, options)
    known = [match_classes(dataset.classes, each.reported_classes) >= 0 for each in detectors]
    if not (shared := np.array(dataset.classes)[np.all(known, axis=0)].tolist()):
        raise UserError(f"No class of {dataset.path} ({some(dataset.classes)}) is in every model.")
    names, results = _names(models), scored(detectors, dataset, shared)
    timings = _milliseconds(detectors, results[0].samples[:_TIMED_IMAGES])
    resamples = [resampled_ap(each.samples, each.found) for each in results]

    contenders = []
    for name, model, each, timing, aps in zip(
        names, models, results, timings, resamples, strict=True
    ):
        contender = Contender(name, each.scores, timing[0], timing[1], _megabytes(model))
        if each is not results[0]:
            first, gains = results[0].scores, aps - resamples[0]
            contender = replace(
                contender,
                ap_difference=Difference(each.scores.ap - first.ap, *middle_95(gains.mean(axis=1))),
                ap50_difference=Difference(each.scores.ap50 - first.ap50, *middle_95(gains[:, 0])),
            )
        contenders.append(contender)
    comparison = Comparison(tuple(contenders))
    if out := options.get("out"):
        from yolov3.evaluation.report import write_comparison

        with results_page(Path(out), comparison.to_json()) as path:
            write_comparison(path, comparison, results, dataset)
    return comparison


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
    if not (path := shown_path(model)) or not path.exists():
        return None
    path = Run(path).best if path.is_dir() else path
    files = [path, path.with_suffix(".bin")] if path.suffix == ".xml" else [path]
    return sum(file.stat().st_size for file in files) / 1e6


def _milliseconds(detectors: Sequence[Detector], samples: Sequence[Sample]) -> list[list[float]]:
    """For each, an image's time and its network's. They take turns, so that noise falls on all."""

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
