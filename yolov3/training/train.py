"""Starts or resumes a run. The data is checked before Keras loads, so mistakes show at once."""

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yolov3.data.dataset import UNSPLIT, Dataset
from yolov3.data.load import load_dataset
from yolov3.data.provenance import LIST_FILES
from yolov3.data.splits import with_validation
from yolov3.errors import UserError
from yolov3.files import output_folder
from yolov3.messages import count, log, some
from yolov3.models.info import ModelInfo
from yolov3.models.keras_file import save_model
from yolov3.models.locate import open_model
from yolov3.models.runs import LOGS, Run, runs_in_logs
from yolov3.options import optional_path, parse_size
from yolov3.runtimes import keras_policy, load_keras
from yolov3.training.options import TrainOptions
from yolov3.training.schedule import Schedule

if TYPE_CHECKING:
    import keras

    from yolov3.training.checkpoint import Position
    from yolov3.training.loop import Trainer


def train(data: str | Path | Dataset | None = None, **options: Any) -> Run:
    """Train a detector, by default on the lists that `voc_annotation.py` wrote.

    The options are those of `TrainOptions`.
    """
    settings = TrainOptions(**options)
    trainer, schedule, position = (_resume if settings.resume else _begin)(data, settings)
    width, height = trainer.info.size
    log.info(
        f"Training for {count(schedule.epochs, 'epoch')} ({count(schedule.steps, 'step')}) at"
        f" {width}x{height}, into {trainer.run.folder}."
    )
    trainer.fit(schedule, position)

    run, best = trainer.run, position.best
    run.write_record(run.read_record() | {"finished": time.time()})
    run.checkpoint.unlink()
    log.info(
        f"Best: epoch {best['epoch']}, val AP {best['val_ap']:.3f}, AP50 {best['val_ap50']:.3f}."
    )
    return run


def _begin(
    data: str | Path | Dataset | None, options: TrainOptions
) -> tuple["Trainer", Schedule, "Position"]:
    started = time.monotonic()
    out = optional_path(options.out)
    if out and any(path.exists() for path in (Run(out).record_file, Run(out).best)):
        raise UserError(
            f"{out} already holds a run. Give another --out, or --resume to carry it on."
        )
    lists = Path(LIST_FILES["train"])
    if data is None and not lists.is_file():
        raise UserError(f"There is no {lists} here. Run voc_annotation.py, or name a data set.")
    dataset = _training_set(data or lists, options)
    log.info(dataset.count_table())
    if unseen := [
        name for name, n in zip(dataset.classes, dataset.box_counts("train"), strict=True) if not n
    ]:
        log.warning(f"These classes have no training boxes, so will never be found: {some(unseen)}")

    load_keras()
    from yolov3.training.checkpoint import Position
    from yolov3.training.planning import plan
    from yolov3.training.start import starting_network

    network, info = starting_network(dataset, options)
    run = Run(output_folder(out, LOGS))
    trainer = _trainer(run, dataset, network, info, options)
    schedule, position = plan(trainer, started), Position()
    save_model(network, info, run.last)
    trainer.save_position(position)
    run.write_record(
        {
            "source": str(dataset.path.absolute()),
            "data": dataset.image_folder,
            "classes": dataset.classes,
            "labels": _digest(dataset),
            "options": _as_json(options),
            "schedule": asdict(schedule),
            "finished": None,
        }
    )
    return trainer, schedule, position


def _resume(
    data: str | Path | Dataset | None, given: TrainOptions
) -> tuple["Trainer", Schedule, "Position"]:
    run = _run_to_resume(optional_path(given.out))
    record = run.read_record()
    stored, asked, defaults = record["options"], _as_json(given), _as_json(TrainOptions())
    for name in asked.keys() - {"resume", "out"}:
        if asked[name] not in (defaults[name], stored.get(name)):
            raise UserError(
                f"{run.folder} resumes with the options that it began with. Leave out"
                f" --{name.replace('_', '-')}, or start a new run with --model {run.last}."
            )
    options = replace(TrainOptions(**stored), out=run.folder)
    dataset = _training_set(data or record["source"], options)
    if _digest(dataset) != record["labels"]:
        raise UserError(
            f"The images or labels in {dataset.path} are not those that {run.folder} began with."
            f" Start a new run with --model {run.last}."
        )

    load_keras()
    from yolov3.training.checkpoint import load_checkpoint

    position, state = load_checkpoint(run.checkpoint)
    last = open_model(run.last)
    trainer = _trainer(run, dataset, last.build(), last.info, options)
    trainer.learner.restore(state)
    for leftover in run.folder.glob(".partial-*"):
        leftover.unlink()
    log.info(f"Resuming at step {position.step}.")
    return trainer, Schedule(**record["schedule"]), position


def _run_to_resume(out: Path | None) -> Run:
    candidates = [
        run for run in ([Run(out)] if out else runs_in_logs()) if run.record_file.is_file()
    ]
    if unfinished := [run for run in candidates if not run.read_record().get("finished")]:
        return max(unfinished, key=lambda run: run.record_file.stat().st_mtime)
    raise UserError(
        f"There is no unfinished run in {out or LOGS}. Leave out --resume to start one."
    )


def _training_set(data: str | Path | Dataset, options: TrainOptions) -> Dataset:
    def choose(names: Sequence[str]) -> list[str]:
        return ["train", "val"] if "train" in names else [UNSPLIT, "val"]

    return with_validation(
        data if isinstance(data, Dataset) else load_dataset(data, options.classes, choose)
    )


def _trainer(
    run: Run, dataset: Dataset, network: "keras.Model", info: ModelInfo, options: TrainOptions
) -> "Trainer":
    from yolov3.training.learner import Learner
    from yolov3.training.loader import Loader
    from yolov3.training.loop import Trainer

    loader = Loader(dataset.splits["train"], info, options)
    return Trainer(
        run, dataset, info, options, loader, Learner(network, info, keras_policy(options.precision))
    )


def _as_json(options: TrainOptions) -> dict[str, Any]:
    values = {each.name: getattr(options, each.name) for each in fields(options)}
    for name in ("classes", "anchors", "out"):
        values[name] = values[name] and str(Path(values[name]).absolute())
    values["model"] = options.model and os.fspath(options.model)
    values["size"] = options.size and "x".join(map(str, parse_size(options.size)))
    return values


def _digest(dataset: Dataset) -> str:
    digest = hashlib.sha256(repr(dataset.classes).encode())
    for sample in dataset.samples:
        digest.update(
            os.fsencode(sample.image.name) + sample.boxes.tobytes() + sample.class_ids.tobytes()
        )
    return digest.hexdigest()
