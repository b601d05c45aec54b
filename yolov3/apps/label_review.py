"""Writes the labels that a model doubts as a table and a page, for a person to look at."""

from collections import Counter
from pathlib import Path

from utils.boxes import Array
from yolov3.data.class_names import require_shared_class
from yolov3.data.dataset import Dataset
from yolov3.evaluation.label_mistakes import likely_mistakes, second_opinions
from yolov3.inference.detector import Detector
from yolov3.support.messages import log, some, tally
from yolov3.support.outputs import own_file
from yolov3.support.spreadsheets import spreadsheet

_HEADER = "suspicion kind image split label x1 y1 x2 y2 model model_x1 model_y1 model_x2 model_y2"


def review_labels(dataset: Dataset, detector: Detector, folder: Path) -> str:
    """Write the labels that `detector` doubts to `label-mistakes.csv` and `.html` in `folder`.

    Returns a sentence that sums them up.
    """
    from yolov3.evaluation.report import write_label_mistakes

    known = set(require_shared_class(dataset.path, dataset.classes, detector.classes).tolist())
    if unknown := [name for index, name in enumerate(dataset.classes) if index not in known]:
        log.warning(f"Skipped these classes, which the model does not have: {some(unknown, 20)}")
    splits = {sample.image: name for name, samples in dataset.splits.items() for sample in samples}
    samples = list({sample.image: sample for sample in dataset.samples}.values())
    results = second_opinions(detector, samples, dataset.classes)
    mistakes = [
        each
        for each in likely_mistakes(results.samples, results.found)
        if each.label is None or each.sample.class_ids[each.label] in known
    ]

    def cells(class_id: int, box: Array) -> list[object]:
        return [dataset.classes[class_id], *box.astype(float).round(1).tolist()]

    with own_file(folder / "label-mistakes.csv") as path, spreadsheet(path, _HEADER.split()) as add:
        for suspicion, kind, sample, index, class_id, box in mistakes:
            label: list[object] = [None] * 5
            if index is not None:
                label = cells(sample.class_ids[index], sample.boxes[index])
            place = str(sample.image), splits[sample.image]
            add([round(suspicion, 3), kind, *place, *label, *cells(class_id, box)])
    with own_file(folder / "label-mistakes.html") as path:
        write_label_mistakes(path, mistakes, dataset, splits)
    kinds = tally(Counter(each.kind for each in mistakes)) or "none"
    return f"Labels that the model doubts: {kinds}. {path} shows the likeliest first."
