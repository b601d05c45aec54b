import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, TextIO

from cyclopts import Parameter
from tqdm import tqdm

from yolov3.cli.json_target import STANDARD_OUTPUT, JsonTarget, require_replaceable
from yolov3.errors import UserError
from yolov3.files import output_folder
from yolov3.inference.detector import ModelOptions, open_detector
from yolov3.inference.predict import Prediction, predict_files
from yolov3.inference.sources import find_pictures
from yolov3.inference.writers import ResultFolder, json_line
from yolov3.messages import count, log


def predict(
    *sources: str,
    model: str | None = None,
    confidence: float | None = None,
    out: Path | None = None,
    json_target: JsonTarget = None,
    options: Annotated[ModelOptions, Parameter(name="*")] = ModelOptions(),
) -> int:
    """Find objects in pictures, and save them drawn and as JSON.

    Args:
        sources: Pictures, folders or glob patterns.
        model: A preset, a model file or Darknet weights. Default: the newest finished run.
        confidence: The lowest score to report. Default: the model's own, else 0.25.
        out: The folder for the results. Default: a new one in predictions/.
        json_target: A file for one JSON line an image, or - for standard output, in which case
            nothing is drawn unless --out is given. Default: detections.jsonl with the pictures.
    """
    pictures, failures = find_pictures(sources)
    if not pictures:
        raise UserError(" ".join([*failures, "Name a picture, a folder or a glob pattern."]))
    for failure in failures:
        log.warning(f"Skipped: {failure}")
    to_stdout = json_target == STANDARD_OUTPUT
    json_file = (
        require_replaceable(Path(json_target), b'{"image":')
        if json_target and not to_stdout
        else None
    )
    detector = open_detector(model, options, confidence)
    results = None
    if out or not to_stdout:
        results = ResultFolder(output_folder(out, Path("predictions")), pictures)

    with ExitStack() as stack:
        lines: TextIO = sys.stdout
        if results and not to_stdout:
            json_file = json_file or results.free_path(Path("detections.jsonl"))
            json_file.parent.mkdir(parents=True, exist_ok=True)
            lines = stack.enter_context(json_file.open("w", encoding="utf-8"))
        for result in predict_files(detector, pictures):
            if isinstance(result, UserError):
                failures.append(str(result))
                log.warning(f"Skipped: {result}")
                continue
            print(json_line(result.path, result.image, result.found), file=lines, flush=True)
            if results:
                results.draw(pictures[result.path], result.image, result.found)
            if result.near_miss is not None:
                log.info(_nothing_found(result, detector.confidence))
            elif not to_stdout:
                tally = Counter(result.found.labels).most_common()
                tqdm.write(f"{result.path}: {', '.join(f'{n} {name}' for name, n in tally)}")
    if results:
        log.info(f"The results are in {results.folder}.")
    if failures:
        log.error(f"Error: {count(len(failures), 'input')} could not be read; see above.")
    return 1 if failures else 0


def _nothing_found(result: Prediction, threshold: float) -> str:
    sentence = f"{result.path}: nothing found over {threshold:g}"
    if not result.near_miss:
        return f"{sentence}; the best score was 0."
    score, label = result.near_miss.scores[0], result.near_miss.labels[0]
    return f"{sentence}; the best score was {score:.3f} ({label}). --confidence sets the threshold."
