"""HTML pages that explain scores. Each is one file that holds no script and fetches nothing."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from utils.boxes import Array
from yolov3.data.dataset import UNSPLIT, Dataset
from yolov3.evaluation.bootstrap import middle_95, resampled_ap
from yolov3.evaluation.coco import AREA_RANGES, Matcher
from yolov3.evaluation.diagnosis import likely_cause
from yolov3.evaluation.error_analysis import ERRORS, EXTRA_BOXES, Kind, Matches
from yolov3.evaluation.gallery import gallery, mistake_images
from yolov3.evaluation.label_mistakes import Mistake
from yolov3.evaluation.results import Results
from yolov3.evaluation.scores import means_over
from yolov3.evaluation.voc import HUNDREDTHS
from yolov3.models.runs import Run
from yolov3.support.files import write_text
from yolov3.support.messages import log

_MATRIX_CLASSES = 16
_OTHERS = "OTHER_CLASSES"


class Line(NamedTuple):
    """One curve of a chart."""

    name: str
    xs: Array
    ys: Array


def write_report(path: Path, results: Results, model: Path | None, data: Path, split: str) -> None:
    """Write one model's report. Files are named without their folders, since reports are shared."""
    matcher, matches = results.matcher, Matches(results.matcher, results.scores.confidence)
    baseline = matches.mean_ap()
    precision, recall, f1 = means_over(matcher.rankings().values(), HUNDREDTHS)
    best = 1 + f1[1:].argmax()  # a threshold of 0 is below the lowest score that was kept
    if cause := likely_cause(results):
        log.warning(f"AP50 is near zero. {cause}")
    run = model and Run(model if model.is_dir() else model.parent)
    history = _history(run) if run and run.history.is_file() else {}
    render(
        path,
        "report.html",
        model=model and "/".join(model.absolute().parts[-2 if history else -1 :]),
        data=data.resolve().name,
        split=split_title(split),
        scores=results.scores,
        warnings=results.warnings,
        cause=cause,
        interval=middle_95(resampled_ap(matcher, [0.5])),
        correct=matches.count(Kind.CORRECT),
        peak={"threshold": HUNDREDTHS[best], "f1": f1[best]},
        sizes=_by_size(matcher),
        curves={
            results.classes[class_id]: Line("", HUNDREDTHS, ranking.precision_by_recall())
            for class_id, ranking in matcher.rankings(for_ap=True).items()
        },
        by_threshold=[
            Line(name, HUNDREDTHS, ys)
            for name, ys in (("F1", f1), ("precision", precision), ("recall", recall))
        ],
        errors=[
            (kind.name.lower(), matches.count(kind), matches.mean_ap(kind) - baseline)
            for kind in ERRORS
        ],
        confusion=_confusion(matches, results.classes),
        history=history,
        **gallery(results, matches),
    )
    log.info(f"The report is {path}")


def write_label_mistakes(
    path: Path, mistakes: Sequence[Mistake], dataset: Dataset, splits: Mapping[Path, str]
) -> None:
    """Write the page that shows the likeliest mistakes. `splits` names each image's split."""
    images = mistake_images(mistakes, dataset.classes, splits)
    render(
        path,
        "label_mistakes.html",
        data=dataset.path.resolve().name,
        total=len(mistakes),
        images=images,
    )


def render(path: Path, template: str, **values: Any) -> None:
    """Write one of the templates as a page. Every value is escaped."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template(template).render(**values)
    write_text(path, page.encode(errors="backslashreplace").decode())  # a name may not be Unicode


def split_title(split: str) -> str:
    return "whole set" if split == UNSPLIT else f"{split} split"


def _by_size(matcher: Matcher) -> dict[str, Any]:
    """For each size that has objects: how many, and each class's AP, or -1 where it has none."""
    bands = {}
    for name, areas in AREA_RANGES.items():
        if objects := matcher.to_find(areas).sum():
            aps = matcher.ap(areas).mean(axis=1)
            bands[name] = {"objects": objects, "classes": aps, "mean": aps[aps >= 0].mean()}
    return bands


def _confusion(matches: Matches, classes: tuple[str, ...]) -> dict[str, Any]:
    """The matrix. Of many classes, the most confused stand alone and the rest are merged."""
    pairs = matches.confusion()
    confused: Counter[int] = Counter()
    for pair, times in pairs.items():
        class_ids = [each for each in pair if isinstance(each, int)]
        weight = 0 if pair[0] == pair[1] else 1 if len(class_ids) == 1 else 10
        confused.update(dict.fromkeys(class_ids, weight * times))
    chosen = sorted(class_id for class_id, _ in confused.most_common(_MATRIX_CLASSES))
    rest: dict[int | str, int | str] = dict.fromkeys(confused.keys() - chosen, _OTHERS)
    cells: Counter[tuple[int | str, int | str]] = Counter()
    for (truth, predicted), times in pairs.items():
        cells[rest.get(truth, truth), rest.get(predicted, predicted)] += times
    both: list[int | str] = [*chosen, _OTHERS] if rest else [*chosen]
    return {
        "classes": classes,
        "rows": [*both, *(kind.name for kind in EXTRA_BOXES)],
        "columns": [*both, Kind.LOOSE_BOX.name, Kind.MISSED.name],
        "cells": cells,
        "merged": len(rest),
        "confused_in_merged": cells[_OTHERS, _OTHERS] - sum(pairs[each, each] for each in rest),
    }


def _history(run: Run) -> dict[str, list[Line]]:
    """The training curves. There are none if a spreadsheet has saved the file in another form."""
    try:
        with run.history.open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        columns = {key: np.array([row[key] for row in rows], float) for key in rows[0]}
        epochs, validation = columns["epoch"], {"AP50": "val_ap50", "AP": "val_ap"}
        losses = [key for key in columns if key.endswith("_loss")]
        return {
            "loss": [Line(key[:-5].replace("_", " "), epochs, columns[key]) for key in losses],
            "validation": [Line(name, epochs, columns[key]) for name, key in validation.items()],
        }
    except (ValueError, LookupError, TypeError):
        log.warning(
            f"The report has no training curves: {run.history} is not as training wrote it."
        )
        return {}
