import sys
from typing import Annotated

from cyclopts import Parameter
from tqdm import tqdm

from yolov3.apps.predict import PredictOptions, predict_sources
from yolov3.cli.json_target import STANDARD_OUTPUT, JsonTarget, json_file
from yolov3.support.messages import count, log, table


def predict(
    *sources: str,
    json_target: JsonTarget = None,
    options: Annotated[PredictOptions, Parameter(name="*")] = PredictOptions(),
) -> int:
    """Find objects in images and videos. Save drawn copies, and the boxes as JSON.

    Args:
        sources: Images, videos, folders, glob patterns, a stream's address or a camera's number.
        json_target: The file for the boxes, as one JSON line for each image. Give - for standard
            output; nothing is then drawn without --out. Default: detections.jsonl in the results.
    """
    if json_target == STANDARD_OUTPUT:
        outcome = predict_sources(sources, options, sys.stdout)
    else:
        outcome = predict_sources(
            sources, options, json_file(json_target, b'{"image":'), tqdm.write
        )
    if outcome.inputs > 1 and outcome.counts:
        totals = table([["Class", "Found"], *outcome.counts.most_common()])
        (log.info if json_target == STANDARD_OUTPUT else print)(totals)
    if outcome.interrupted:
        raise KeyboardInterrupt
    if outcome.failures:
        log.error(
            f"Error: {count(outcome.failures, 'input')} could not be read or saved; see above."
        )
    return 1 if outcome.failures else 0
