"""What follows a run's last step: settling how the best model predicts, and the report."""

import math
import time
from dataclasses import replace

from yolov3.data.dataset import Dataset
from yolov3.evaluation.report import write_report
from yolov3.evaluation.results import Results, evaluate_samples
from yolov3.inference.load import load
from yolov3.models.formats.keras_file import save_model
from yolov3.models.load import open_model
from yolov3.models.runs import MIN_USEFUL_AP50, Run
from yolov3.support.messages import log
from yolov3.training.calibration import calibrate
from yolov3.training.checkpoint import best_epoch
from yolov3.training.plan import Plan

_PAIRED_NOISE_OF_ONE_OBJECT = 0.1


def finish(run: Run, plan: Plan, dataset: Dataset, history: list[dict[str, float]]) -> None:
    """Mark a run as finished, and write the report on its best model."""
    results = evaluate_samples(load(run.best), dataset.splits["val"], dataset.classes)
    if plan.start.kept_classes:
        network = open_model(run.best).build()
        results = calibrate(network, plan, results)
        save_model(network, plan.info, run.best)
    elif plan.info.box_voting:
        results = _without_harmful_voting(run, results)
    scores, best = results.scores, best_epoch(history, dataset.box_counts("val").sum())
    record = run.update_record(finished=time.time(), val_ap50=scores.ap50)
    run.checkpoint.unlink()
    log.info(f"Best: epoch {best['epoch']}, val AP {scores.ap:.3f}, AP50 {scores.ap50:.3f}.")
    if scores.ap50 < MIN_USEFUL_AP50:
        log.warning(
            "This model finds almost nothing, so it does not replace an earlier run as the default"
            " model. Train for longer, and look at the labels with 'yolov3 check'."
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
