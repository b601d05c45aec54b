"""One HTML page that explains a model's scores. It holds no script and fetches nothing."""

import base64
import csv
import io
import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from utils.boxes import Array
from yolov3.data.dataset import UNSPLIT
from yolov3.evaluation.coco import SIZES, Matcher
from yolov3.evaluation.diagnosis import likely_cause
from yolov3.evaluation.error_analysis import MISTAKES, SPARE_BOXES, Kind, Matches
from yolov3.evaluation.scores import Results, means_over
from yolov3.evaluation.voc import HUNDREDTHS
from yolov3.media.images import read_image
from yolov3.models.runs import Run
from yolov3.support.files import write_text
from yolov3.support.messages import log

_IMAGES, _IMAGE_SIDE = 8, 640
_MATRIX_CLASSES = 16
_OTHERS = "OTHER_CLASSES"


class Line(NamedTuple):
    """One curve of a chart."""

    name: str
    xs: Array
    ys: Array


class Box(NamedTuple):
    caption: str
    style: str
    corners: list[float]


def write_report(path: Path, results: Results, model: Path | None, data: Path, split: str) -> None:
    """Write the page. It names files without their folders, since reports get passed around."""
    matches = Matches.of(results.samples, results.found, results.scores.confidence)
    unmended = matches.mean_ap()
    matcher = Matcher(results.samples, results.found)
    precision, recall, f1 = means_over(matcher.rankings().values(), HUNDREDTHS)
    best = 1 + f1[1:].argmax()  # 0 is under what is scored
    if cause := likely_cause(results):
        log.warning(f"AP50 is near zero. {cause}")
    run = model and Run(model if model.is_dir() else model.parent)
    history = _history(run) if run and run.history.is_file() else {}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        model=model and "/".join(model.absolute().parts[-2 if history else -1 :]),
        data=data.resolve().name,
        split="whole set" if split == UNSPLIT else f"{split} split",
        scores=results.scores,
        warnings=results.warnings,
        cause=cause,
        interval=matches.interval(),
        right=matches.tally(Kind.RIGHT),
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
        losses=[
            (kind.name.lower(), matches.tally(kind), matches.mean_ap(kind) - unmended)
            for kind in MISTAKES
        ],
        confusion=_confusion(matches, results.classes),
        history=history,
        **_images(results, matches),
    )
    write_text(path, page.encode(errors="backslashreplace").decode())  # a name may not be Unicode
    log.info(f"The report is {path}")


def _by_size(matcher: Matcher) -> dict[str, Any]:
    """For each band that has objects: how many, and each class's AP, or -1 where it has none."""
    bands = {}
    for name, areas in SIZES.items():
        if objects := matcher.wanted(areas).sum():
            aps = matcher.ap(areas).mean(axis=1)
            bands[name] = {"objects": objects, "classes": aps, "mean": aps[aps >= 0].mean()}
    return bands


def _confusion(matches: Matches, classes: tuple[str, ...]) -> dict[str, Any]:
    """The matrix. Of many classes, those mixed up most stand alone and the rest together."""
    pairs = matches.confusion()
    trouble: Counter[int] = Counter()
    for pair, times in pairs.items():
        class_ids = [each for each in pair if isinstance(each, int)]
        weight = 0 if pair[0] == pair[1] else 1 if len(class_ids) == 1 else 10
        trouble.update(dict.fromkeys(class_ids, weight * times))
    chosen = sorted(class_id for class_id, _ in trouble.most_common(_MATRIX_CLASSES))
    rest: dict[int | str, int | str] = dict.fromkeys(trouble.keys() - chosen, _OTHERS)
    cells: Counter[tuple[int | str, int | str]] = Counter()
    for (truth, shown), times in pairs.items():
        cells[rest.get(truth, truth), rest.get(shown, shown)] += times
    both: list[int | str] = [*chosen, _OTHERS] if rest else [*chosen]
    return {
        "classes": classes,
        "rows": [*both, *(kind.name for kind in SPARE_BOXES)],
        "columns": [*both, Kind.LOOSE_BOX.name, Kind.MISSED.name],
        "cells": cells,
        "together": len(rest),
        "mixed_together": cells[_OTHERS, _OTHERS] - sum(pairs[each, each] for each in rest),
    }


def _history(run: Run) -> dict[str, list[Line]]:
    """The training curves; none if a spreadsheet has saved the file in a form of its own."""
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


def _images(results: Results, matches: Matches) -> dict[str, Any]:
    """The images with the most mistakes, and those with the surest boxes on no label."""
    mistakes = matches.mistakes_by_image()
    worst = [i for i in np.argsort(-mistakes, kind="stable")[:_IMAGES].tolist() if mistakes[i]]
    unlabelled = matches.images[matches.shown & (matches.kinds == Kind.BACKGROUND)]
    suspects = list(dict.fromkeys(unlabelled.tolist()))[:_IMAGES]
    folder = os.path.commonpath([sample.image.absolute().parent for sample in results.samples])
    return {
        "worst": worst,
        "suspects": suspects,
        "images": {
            image: _image(results, matches, image, Path(folder)) for image in {*worst, *suspects}
        },
    }


def _image(results: Results, matches: Matches, image: int, folder: Path) -> dict[str, Any]:
    sample, jpeg = results.samples[image], io.BytesIO()
    small = Image.fromarray(read_image(sample.image, at_least=_IMAGE_SIDE))
    small.thumbnail((_IMAGE_SIDE, _IMAGE_SIDE))
    small.save(jpeg, "JPEG", quality=80)
    scale = _IMAGE_SIDE / max(sample.size)

    missed = matches.missed[matches.objects.images == image]
    styles = np.select([missed, sample.counted], ["missed", "right"], "unscored").tolist()
    truth = zip(sample.class_ids, styles, (sample.boxes * scale).tolist(), strict=True)
    rows = np.flatnonzero(matches.shown & (matches.images == image))[::-1]
    return {
        "name": sample.image.absolute().relative_to(folder).as_posix(),
        "size": [round(side * scale) for side in sample.size],
        "jpeg": base64.b64encode(jpeg.getvalue()).decode(),
        "truth": [Box(results.classes[class_id], *rest) for class_id, *rest in truth],
        "found": [
            Box(
                f"{results.classes[matches.class_ids[row]]} {matches.scores[row]:.2f}",
                Kind(matches.kinds[row]).name.lower(),
                (matches.boxes[row] * scale).tolist(),
            )
            for row in rows
        ],
    }
