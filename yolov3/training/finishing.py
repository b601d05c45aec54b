"""What follows a run's last step: settling how the best model predicts, and the report."""

import math
import time
from dataclasses import replace

from yolov3.data.dataset import Dataset
from yolov3.evaluation.evaluate import evaluate_samples
from yolov3.evaluation.report import write_report
from yolov3.evaluation.scores import Results
from yolov3.inference.load import load
from yolov3.models.formats.keras_file import save_model
from yolov3.models.load import open_model
from yolov3.models.runs import Run
from yolov3.support.messages import log
from yolov3.training.checkpoint import best_epoch
from yolov3.training.start import Start

_PAIRED_NOISE_OF_ONE_OBJECT = 0.1


def finish(run: Run, start: Start, dataset: Dataset, history: list[dict[str, float]]) -> None:
    """Mark a run as finished, and write the report on its best model."""
    results = evaluate_samples(load(run.best), dataset.splits["val"], dataset.classes)
    if start.info.box_voting and not start.kept_classes:
        results = _without_harmful_voting(run, results)
    record = run.update_record(finished=time.time())
    run.checkpoint.unlink()
    best = best_epoch(history, dataset.box_counts("val").sum())
    log.info(
        f"Best: epoch {best['epoch']}, val AP {best['val_ap']:.3f}, AP50 {best['val_ap50']:.3f}."
    )
    results = replace(results, warnings=tuple(record.get("warnings", ())))
    write_report(run.report, results, run.best, dataset.path, "val")


def _without_harmful_voting(run: Run, voted: Results) -> Results:
    """Turn the best model's box voting off, if its validation AP is clearly higher without."""
    plain = replace(voted.detector, info=replace(voted.detector.info, box_voting=False))
    without = evaluate_samples(plain, voted.samples, voted.classes)
    noise = _PAIRED_NOISE_OF_ONE_OBJECT / math.sqrt(voted.scores.objects)
    if without.scores.ap <= voted.scores.ap + noise:
        return voted
    log.info(f"Box voting is off: without it, val AP is {without.scores.ap:.3f}.")
    save_model(open_model(run.best).build(), plain.info, run.best)
    return without
