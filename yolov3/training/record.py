"""What `run.json` says of a run's data and options, and holding a resumed run to that."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from yolov3.data.dataset import Dataset, Sample
from yolov3.data.splits.assign import with_validation
from yolov3.data.validation import without_unchecked
from yolov3.models.info import ModelInfo
from yolov3.models.runs import LOGS, Run, runs_in_logs
from yolov3.models.trained_on import image_hashes
from yolov3.models.zoo import PRESETS
from yolov3.support.errors import UserError
from yolov3.support.messages import some
from yolov3.support.options import parse_size
from yolov3.training.data.transforms import Transform
from yolov3.training.options import TrainOptions
from yolov3.training.recipe import Recipe

_FREE_ON_RESUMING = {"resume", "out", "accumulate"}
# The first records hold no recipe. Their runs go on with whole images, at their own rate.
_FORMAT_1: dict[str, Any] = {"crop": 0}


def require_no_run(folder: Path) -> None:
    """Refuse a folder in which a new run would replace something."""
    run = Run(folder)
    if run.record_file.exists():
        raise UserError(
            f"{folder} already holds a run. Give another --out, or --resume to carry it on."
        )
    files = run.best, run.last, run.history, run.curves, run.report, run.checkpoint
    taken = [path.name for path in (*files, *folder.glob("epoch-*.keras")) if path.exists()]
    if taken:
        raise UserError(f"{folder} holds {some(taken)}, which a run writes. Give another --out.")


def options_as_json(options: TrainOptions) -> dict[str, Any]:
    """The options with absolute paths, a recipe as its settings, and a user's model by name."""
    values = dict(vars(options))
    for name in ("classes", "anchors", "out"):
        value = values[name]
        if isinstance(value, str | Path):
            values[name] = str(Path(value).absolute())
        elif value is not None:
            values[name] = list(value)
    model, teacher = options.model, options.teacher
    values["teacher"] = teacher and (
        teacher if teacher in PRESETS else str(Path(teacher).absolute())
    )
    values["model"] = name_of(model) if callable(model) else model and os.fspath(model)
    values["size"] = options.size and "x".join(map(str, parse_size(options.size, multiple=1)))
    values["recipe"] = options.recipe and asdict(options.given_recipe)
    return values


def name_of(function: object) -> str:
    """What a record calls a user's function or model."""
    return getattr(function, "__name__", type(function).__name__)


def labels_digest(dataset: Dataset) -> str:
    """Differs whenever the classes, the images' names and order, or the boxes do."""
    digest = hashlib.sha256(repr(dataset.classes).encode())
    for sample in dataset.samples:
        digest.update(
            os.fsencode(sample.image.name) + sample.boxes.tobytes() + sample.class_ids.tobytes()
        )
    return digest.hexdigest()


def run_to_resume(given: TrainOptions, transform: Transform | None) -> tuple[Run, TrainOptions]:
    """The run that `--resume` means, and the options that it began with."""
    runs = [Run(Path(given.out))] if given.out else runs_in_logs()
    runs = [run for run in runs if run.record_file.is_file()]
    unfinished = [run for run in runs if not run.read_record().get("finished")]
    if not unfinished:
        raise UserError(
            f"There is no unfinished run in {given.out or LOGS}. Leave out --resume to start one."
        )
    run = max(unfinished, key=lambda run: run.record_file.stat().st_mtime)
    record = run.read_record()
    if transform and not record.get("transform"):
        raise UserError(f"{run.folder} began with no transform. Leave it out.")
    if record.get("transform") and not transform:
        raise UserError(
            f"{run.folder} began with the transform '{record['transform']}'. Resume it from"
            " Python, and pass that function again."
        )

    stored = record["options"] | {"recipe": Recipe(**record["options"].get("recipe", _FORMAT_1))}
    stored.setdefault("unchecked", True)  # a record that does not say trained on them
    options = TrainOptions(**stored).with_recipe()
    defaults = options_as_json(TrainOptions())
    own = defaults | options_as_json(options)
    own |= {name: record.get("recipe", own["recipe"])[name] for name in TrainOptions.IN_RECIPE}
    for name, value in options_as_json(given).items():
        if name not in _FREE_ON_RESUMING and value not in (defaults[name], own[name]):
            raise UserError(
                f"{run.folder} resumes with the options that it began with. Leave out"
                f" --{name.replace('_', '-')}, or start a new run with --model {run.last}."
            )
    accumulate = given.accumulate or options.accumulate
    return run, replace(options, out=run.folder, accumulate=accumulate, resume=True)


def split_as_begun(source: Dataset, run: Run, info: ModelInfo, unchecked: bool) -> Dataset:
    """The set as the run split it, provided that its images and labels are the same."""

    def as_trained(samples: Sequence[Sample]) -> list[str]:
        known, hashes = set(info.trained_on), image_hashes([each.image for each in samples])
        return ["train" if each in known else "val" for each in hashes]

    digest = run.read_record()["labels"]
    # Which images count as near-duplicates, and so which are held out, differs between releases.
    for split in (with_validation, partial(with_validation, assign=as_trained)):
        with suppress(UserError):
            dataset = split(source) if unchecked else without_unchecked(split(source))
            if labels_digest(dataset) == digest:
                return dataset
    raise UserError(
        f"The images or labels in {source.path} are not those that {run.folder} began with."
        f" Start a new run with --model {run.last}."
    )
