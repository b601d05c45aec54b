import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import yolov3
from yolov3.cli.json_target import STANDARD_OUTPUT, JsonTarget, require_replaceable
from yolov3.evaluation.evaluate import EvaluateOptions
from yolov3.files import write_text


def evaluate(
    data: Path,
    /,
    *,
    model: str | None = None,
    out: Path | None = None,
    json_target: JsonTarget = None,
    options: Annotated[EvaluateOptions, Parameter(name="*")] = EvaluateOptions(),
) -> None:
    """Score a model: COCO AP and AP50, and VOC07 and VOC12 mAP, for each class.

    Args:
        data: A data set's folder, or its list, JSON or YAML file.
        model: A preset, a model file or Darknet weights. Default: the newest finished run.
        out: A folder to write scores.json to.
        json_target: A file for the scores as JSON, or - for standard output.
    """
    files = [out / "scores.json"] if out else []
    if json_target and json_target != STANDARD_OUTPUT:
        files.append(require_replaceable(Path(json_target), b'{"objects":'))
    scores = yolov3.evaluate(model, data, **vars(options))
    text = json.dumps(asdict(scores))
    print(text if json_target == STANDARD_OUTPUT else scores)
    for path in files:
        write_text(path, text + "\n")
