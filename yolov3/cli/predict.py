import sys
from typing import Annotated

from cyclopts import Parameter
from tqdm import tqdm

from yolov3.apps.predict import predict_sources
from yolov3.apps.predict_options import PredictOptions
from yolov3.cli.json_target import STANDARD_OUTPUT, JsonTarget, json_file
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, table


def predict(
    *sources: str,
    json_target: JsonTarget = None,
    events: Annotated[str | None, Parameter(metavar="FILE|-", allow_leading_hyphen=True)] = None,
    options: Annotated[PredictOptions, Parameter(name="*")] = PredictOptions(),
) -> int:
    """Find objects in images and videos. Save drawn copies, and the boxes as JSON.

    Args:
        sources: Images, videos, folders, glob patterns, a stream's address or a camera's number.
        json_target: The file for the boxes, as one JSON line for each image. Give - for standard
            output; nothing is then drawn without --out. Default: detections.jsonl in the results.
        events: The file for the events at lines and zones, as one JSON line each. Give - to print
            each as it happens, for another program to read.
    """
    if events and events == json_target:
        raise UserError(f"--json and --events cannot both write to {events}. Name another file.")
    lines = sys.stdout if json_target == STANDARD_OUTPUT else json_file(json_target, b'{"image":')
    event_lines = sys.stdout if events == STANDARD_OUTPUT else json_file(events, b'{"source":')
    # Standard output holds nothing but JSON, if it holds any.
    show = log.info if STANDARD_OUTPUT in (json_target, events) else tqdm.write
    summarise = (lambda _: None) if json_target == STANDARD_OUTPUT else show
    outcome = predict_sources(sources, options, lines, summarise, event_lines)
    if outcome.inputs > 1 and outcome.counts:
        show(table([["Class", "Found"], *outcome.counts.most_common()]))
    if outcome.interrupted:
        raise KeyboardInterrupt
    if outcome.failures:
        log.error(
            f"Error: {count(outcome.failures, 'input')} could not be read or saved; see above."
        )
    return 1 if outcome.failures else 0
