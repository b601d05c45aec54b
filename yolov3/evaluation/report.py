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

from utils.boxes import Array, area
from yolov3.data.dataset import UNSPLIT
from yolov3.data.images import read_image
from yolov3.evaluation.coco import SIZES, coco_ap
from yolov3.evaluation.diagnosis import likely_cause
from yolov3.evaluation.mistakes import MISTAKES, Kind, Verdicts
from yolov3.evaluation.scores import Results
from yolov3.evaluation.voc import Ranking, rank
from yolov3.files import write_text
from yolov3.messages import log
from yolov3.models.runs import Run

_PICTURES, _PICTURE_SIDE = 8, 640
_MATRIX_CLASSES = 16
_STEPS = np.linspace(0, 1, 101)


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
    verdicts = Verdicts.of(results.samples, results.found, results.detector.confidence)
    unmended = verdicts.mean_ap()
    rankings = rank(results.samples, results.found)
    if cause := likely_cause(results):
        log.warning(f"mAP is near zero. {cause}")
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
        interval=verdicts.interval(),
        threshold=verdicts.threshold,
        sizes=_by_size(results, verdicts, list(rankings)),
        curves={results.classes[i]: _precision_by_recall(each) for i, each in rankings.items()},
        by_threshold=_by_threshold(list(rankings.values())),
        losses=[
            (kind.name.lower(), verdicts.tally(kind), verdicts.mean_ap(kind) - unmended)
            for kind in MISTAKES
        ],
        confusion=_confusion(verdicts, results.classes),
        history=history,
        **_pictures(results, verdicts),
    )
    write_text(path, page.encode(errors="backslashreplace").decode())  # a name may not be Unicode
    log.info(f"The report is {path}")


def _by_size(results: Results, verdicts: Verdicts, class_ids: list[int]) -> dict[str, Any]:
    """For each band that has objects: how many, and each class's AP, or -1 where it has none."""
    areas, bands = area(verdicts.objects.boxes[verdicts.objects.counted]), {}
    for name, (low, high) in SIZES.items():
        if objects := np.sum((low < areas) & (areas <= high)):
            aps = coco_ap(results.samples, results.found, class_ids, (low, high)).mean(axis=1)
            bands[name] = {"objects": objects, "classes": aps, "mean": aps[aps >= 0].mean()}
    return bands


def _precision_by_recall(ranking: Ranking) -> Line:
    recall, precision = ranking.curve()
    return Line("", _STEPS, np.append(precision, 0)[np.searchsorted(recall, _STEPS)])


def _by_threshold(rankings: list[Ranking]) -> list[Line]:
    """Means over the classes. A class with no box left has no say in precision."""
    kept, hits = np.transpose([each.over(_STEPS) for each in rankings], (1, 0, 2))
    speaking = (kept > 0).sum(axis=0)
    precision = (hits / np.maximum(kept, 1)).sum(axis=0)[speaking > 0] / speaking[speaking > 0]
    recall = np.mean(hits / [[each.objects] for each in rankings], axis=0)
    return [
        Line("F1", _STEPS, np.mean([each.f1(_STEPS) for each in rankings], axis=0)),
        Line("precision", _STEPS[speaking > 0], precision),
        Line("recall", _STEPS, recall),
    ]


def _confusion(verdicts: Verdicts, classes: tuple[str, ...]) -> dict[str, Any]:
    """The matrix, for the classes that are mixed up most if there are many."""
    pairs = verdicts.confusion()
    trouble: Counter[int] = Counter()
    for (truth, shown), times in pairs.items():
        weight = 0 if truth == shown else 1 if None in (truth, shown) else 10
        trouble.update({each: weight * times for each in (truth, shown) if each is not None})
    chosen = sorted(class_id for class_id, _ in trouble.most_common(_MATRIX_CLASSES))
    return {
        "names": [classes[class_id] for class_id in chosen],
        "rows": [[pairs[truth, shown] for shown in (*chosen, None)] for truth in (*chosen, None)],
        "left_out": len(trouble) - len(chosen),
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


def _pictures(results: Results, verdicts: Verdicts) -> dict[str, Any]:
    """The images with the most mistakes, and those with the surest boxes on no label."""
    mistakes = verdicts.mistakes_by_image()
    worst = [i for i in np.argsort(-mistakes, kind="stable")[:_PICTURES].tolist() if mistakes[i]]
    unlabelled = verdicts.images[verdicts.shown & (verdicts.kinds == Kind.BACKGROUND)]
    suspects = list(dict.fromkeys(unlabelled.tolist()))[:_PICTURES]
    folder = os.path.commonpath([sample.image.absolute().parent for sample in results.samples])
    return {
        "worst": worst,
        "suspects": suspects,
        "pictures": {
            image: _picture(results, verdicts, image, Path(folder)) for image in {*worst, *suspects}
        },
    }


def _picture(results: Results, verdicts: Verdicts, image: int, folder: Path) -> dict[str, Any]:
    sample, jpeg = results.samples[image], io.BytesIO()
    small = Image.fromarray(read_image(sample.image, at_least=_PICTURE_SIDE))
    small.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    small.save(jpeg, "JPEG", quality=80)
    scale = _PICTURE_SIDE / max(sample.size)

    missed = verdicts.missed[verdicts.objects.images == image]
    styles = np.select([missed, sample.counted], ["missed", "right"], "unscored").tolist()
    truth = zip(sample.class_ids, styles, (sample.boxes * scale).tolist(), strict=True)
    rows = np.flatnonzero(verdicts.shown & (verdicts.images == image))[::-1]
    return {
        "name": sample.image.absolute().relative_to(folder).as_posix(),
        "size": [round(side * scale) for side in sample.size],
        "jpeg": base64.b64encode(jpeg.getvalue()).decode(),
        "truth": [Box(results.classes[class_id], *rest) for class_id, *rest in truth],
        "found": [
            Box(
                f"{results.classes[verdicts.class_ids[row]]} {verdicts.scores[row]:.2f}",
                Kind(verdicts.kinds[row]).name.lower(),
                (verdicts.boxes[row] * scale).tolist(),
            )
            for row in rows
        ],
    }
