"""Makes the scores of added classes suit the threshold that the model already has.

A model has one threshold, and so have its exports. New heads score lower than old ones, above all
after a short run. So their biases are moved until that threshold is a good one for them too.
"""

from dataclasses import replace

import keras
import numpy as np

from utils.heads import biases
from yolov3.evaluation.results import Results, evaluate_samples
from yolov3.evaluation.scores import means_over
from yolov3.evaluation.voc import Ranking, rank
from yolov3.inference.engines.keras import keras_engine
from yolov3.models.keras_layers import producer
from yolov3.support.messages import log
from yolov3.training.plan import Plan

_LOGITS = np.linspace(-6, 3, 91)
_THRESHOLDS = 1 / (1 + np.exp(-_LOGITS))
_MAX_ROUNDS, _F1_TOLERANCE = 4, 0.02


def calibrate(network: keras.Model, plan: Plan, results: Results) -> Results:
    """Change the new heads of a network, given its validation results, and return the new ones."""
    new_classes = plan.info.classes[plan.start.kept_classes :]
    threshold = results.detector.confidence
    detector = replace(results.detector, engine=keras_engine(network, plan.cluster.on_gpu))

    def rankings() -> list[Ranking]:
        by_class = rank(results.samples, results.found)
        return [each for i, each in by_class.items() if results.classes[i] in new_classes]

    if not rankings():
        return results
    own = np.abs(_THRESHOLDS - threshold).argmin()
    # A score is a product of two sigmoids, so one move does not land exactly.
    for _ in range(_MAX_ROUNDS):
        *_, f1 = means_over(rankings(), _THRESHOLDS)
        if f1[own] >= (1 - _F1_TOLERANCE) * f1.max():
            break
        best = np.median(_LOGITS[f1 >= (1 - _F1_TOLERANCE) * f1.max()])
        _raise_scores(network, plan, float(_LOGITS[own] - best))
        results = evaluate_samples(detector, results.samples, results.classes)
    precision, recall, _ = means_over(rankings(), np.array([threshold]))[:, 0]
    log.info(
        f"At the model's threshold of {threshold:g}, the new classes have a precision of"
        f" {precision:.2f} and a recall of {recall:.2f} in validation."
    )
    return results


def _raise_scores(network: keras.Model, plan: Plan, logits: float) -> None:
    """Move objectness by some logits, and the new classes by half as many, in the new heads."""
    kept, classes = plan.start.kept_classes, len(plan.info.classes)
    for output, head in zip(network.outputs, plan.info.heads, strict=True):
        layer = producer(output)
        if layer.name not in plan.start.fixed_layers:
            layer.bias.assign_add(
                biases(head, logits, [0] * kept + [logits / 2] * (classes - kept))
            )
