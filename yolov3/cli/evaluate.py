from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import yolov3
from yolov3.cli.json_target import STANDARD_OUTPUT, JsonTarget, json_file
from yolov3.evaluation.evaluate import EvaluateOptions
from yolov3.support.files import write_text


def evaluate(
    data: Path,
    /,
    *,
    model: list[str] | None = None,
    json_target: JsonTarget = None,
    options: Annotated[EvaluateOptions, Parameter(name="*")] = EvaluateOptions(),
) -> None:
    """Score a model on each class: COCO and VOC average precision, precision, recall and F1.

    Args:
        data: A data set's folder, or its label, list or YAML file.
        model: A preset, a model file or Darknet weights. Repeat the option to compare further
            models with the first. Default: the newest finished run.
        json_target: A file for the scores as JSON, or - for standard output.
    """
    file = json_file(json_target, b'{"objects":', b'{"models":')
    scores: yolov3.Scores | yolov3.Comparison
    if model and model[1:]:
        scores = yolov3.compare(model, data, **vars(options))
    else:
        scores = yolov3.evaluate(model[0] if model else None, data, **vars(options))
    print(scores.to_json() if json_target == STANDARD_OUTPUT else scores)
    if file:
        write_text(file, scores.to_json() + "\n")
