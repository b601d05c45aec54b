"""Starts or resumes a run. The data is checked before Keras loads, so mistakes show at once."""

import hashlib
import math
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yolov3.data.checks.duplicates import fingerprints, leak_warning
from yolov3.data.dataset import UNSPLIT, Dataset, Sample
from yolov3.data.formats.list_record import LIST_FILES
from yolov3.data.load import load_dataset
from yolov3.data.splits.assign import with_validation
from yolov3.evaluation.evaluate import evaluate_samples
from yolov3.inference.load import load
from yolov3.models.formats.keras_file import save_model
from yolov3.models.info import ModelInfo
from yolov3.models.load import open_model
from yolov3.models.runs import LOGS, Run, runs_in_logs
from yolov3.models.trained_on import image_hashes
from yolov3.support.devices import device_name, has_gpu, keras_policy, warn_of_unused_gpu
from yolov3.support.errors import UserError
from yolov3.support.locks import locked
from yolov3.support.messages import count, log, some
from yolov3.support.options import optional_path, parse_size
from yolov3.support.outputs import output_folder
from yolov3.support.runtimes import load_keras
from yolov3.training.options import TrainOptions
from yolov3.training.schedule import Schedule

if TYPE_CHECKING:
    import keras

    from yolov3.training.backends.cluster import Cluster
    from yolov3.training.checkpoint import Position
    from yolov3.training.data.loader import Loader
    from yolov3.training.learner import Learner
    from yolov3.training.trainer import Trainer

_HOLDER = "Another training"
_FREE_ON_RESUMING = {"resume", "out", "accumulate"}
_LOST_WORKER_ERRORS = ("UnavailableError", "AbortedError", "CancelledError")


def train(data: str | Path | Dataset | None = None, **options: Any) -> Run:
    """Train a detector, by default on the lists that `voc_annotation.py` wrote.

    The options are those of `TrainOptions`.
    """
    settings = TrainOptions(**options)
    with _lost_worker_as_message(), ExitStack() as locks:
        return _fit(*(_resume if settings.resume else _begin)(data, settings, locks))


@contextmanager
def _lost_worker_as_message() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # By name, so that TensorFlow need not be loaded before the data is checked.
        if os.environ.get("TF_CONFIG") and type(error).__name__ in _LOST_WORKER_ERRORS:
            raise UserError(
                "Another worker stopped or cannot be reached. Start them all again, with --resume"
                " if the run had begun."
            ) from error
        raise


def _fit(trainer: "Trainer", schedule: Schedule, position: "Position") -> Run:
    run, (width, height) = trainer.run, trainer.info.size
    log.info(
        f"Training for {count(schedule.epochs, 'epoch')} ({count(schedule.steps, 'step')}) at"
        f" {width}x{height}, into {run.folder}."
    )
    trainer.fit(schedule, position)
    if trainer.cluster.is_chief:
        _finish(run, trainer.best(position), trainer.dataset)
    trainer.cluster.gather(0)  # no worker returns before the files are there
    return run


def _finish(run: Run, best: dict[str, float], dataset: Dataset) -> None:
    record = run.read_record()
    run.write_record(record | {"finished": time.time()})
    run.checkpoint.unlink()
    log.info(
        f"Best: epoch {best['epoch']}, val AP {best['val_ap']:.3f}, AP50 {best['val_ap50']:.3f}."
    )
    from yolov3.evaluation.report import write_report

    results = evaluate_samples(load(run.best), dataset.splits["val"], dataset.classes)
    results = replace(results, warnings=tuple(record.get("warnings", ())))
    write_report(run.report, results, run.best, dataset.path, "val")


def _begin(
    data: str | Path | Dataset | None, options: TrainOptions, locks: ExitStack
) -> tuple["Trainer", Schedule, "Position"]:
    started = time.monotonic()
    out = optional_path(options.out)
    if out:
        _require_no_run(out)
    lists = Path(LIST_FILES["train"])
    if data is None and not lists.is_file():
        raise UserError(f"There is no {lists} here. Run voc_annotation.py, or name a data set.")
    dataset = with_validation(_training_set(data or lists, options))
    log.info(dataset.count_table())
    if unseen := [
        name for name, n in zip(dataset.classes, dataset.box_counts("train"), strict=True) if not n
    ]:
        log.warning(f"These classes have no training boxes, so will never be found: {some(unseen)}")
    if leak := leak_warning(dataset.splits, fingerprints(dataset.samples)[0]):
        log.warning(leak)

    cluster = _join(options)
    _require_same_task(cluster, dataset, options, step=0)
    from yolov3.training.checkpoint import Position
    from yolov3.training.planning import plan
    from yolov3.training.start import starting_network
    from yolov3.training.trainer import Trainer

    network, info = starting_network(dataset, options)
    loader, learner = _loader_and_learner(dataset, network, info, options, cluster)
    folder = out if out and not cluster.is_chief else output_folder(out, LOGS)
    if cluster.is_chief:
        locks.enter_context(locked(folder, _HOLDER))
        _require_no_run(folder)  # one may have begun since
    trainer = Trainer(Run(folder), dataset, info, options, loader, learner, cluster)
    with ExitStack() as undo:  # without a record, they would only block the folder
        for path in (trainer.run.last, trainer.run.checkpoint) if cluster.is_chief else ():
            undo.callback(path.unlink, missing_ok=True)
        schedule, position = plan(trainer, started), Position()
    if cluster.is_chief:
        save_model(network, info, trainer.run.last)
        trainer.save_position(position)
        trainer.run.write_record(
            {
                "source": str(dataset.path.absolute()),
                "data": dataset.image_folder,
                "classes": dataset.classes,
                "labels": _digest(dataset),
                "options": _as_json(replace(options, batch_size=trainer.loader.batch_size)),
                "schedule": asdict(schedule),
                "warnings": [leak] if leak else [],
                "finished": None,
            }
        )
    return trainer, schedule, position


def _require_no_run(folder: Path) -> None:
    if (run := Run(folder)).record_file.exists():
        raise UserError(
            f"{folder} already holds a run. Give another --out, or --resume to carry it on."
        )
    files = run.best, run.last, run.history, run.curves, run.report, run.checkpoint
    if taken := [path.name for path in (*files, *folder.glob("epoch-*.keras")) if path.exists()]:
        raise UserError(f"{folder} holds {some(taken)}, which a run writes. Give another --out.")


def _resume(
    data: str | Path | Dataset | None, given: TrainOptions, locks: ExitStack
) -> tuple["Trainer", Schedule, "Position"]:
    run = _run_to_resume(optional_path(given.out))
    record = run.read_record()
    stored, asked, defaults = record["options"], _as_json(given), _as_json(TrainOptions())
    for name in asked.keys() - _FREE_ON_RESUMING:
        if asked[name] not in (defaults[name], stored.get(name)):
            raise UserError(
                f"{run.folder} resumes with the options that it began with. Leave out"
                f" --{name.replace('_', '-')}, or start a new run with --model {run.last}."
            )
    options = replace(TrainOptions(**stored), out=run.folder)
    options = replace(options, accumulate=given.accumulate or options.accumulate)
    source = _training_set(data or record["source"], options)
    cluster = _join(options)
    if cluster.is_chief:
        locks.enter_context(locked(run.folder, _HOLDER))
    from yolov3.training.checkpoint import load_checkpoint
    from yolov3.training.trainer import Trainer

    last = open_model(run.last)
    dataset = _as_begun(source, run, last.info)
    position, state = load_checkpoint(run.checkpoint)
    _require_same_task(cluster, dataset, options, position.step)
    loader, learner = _loader_and_learner(dataset, last.build(), last.info, options, cluster)
    trainer = Trainer(run, dataset, last.info, options, loader, learner, cluster)
    trainer.learner.restore(state)
    for leftover in run.folder.glob(".partial-*") if cluster.is_chief else ():
        leftover.unlink()
    log.info(f"Resuming at step {position.step}.")
    return trainer, Schedule(**record["schedule"]), position


def _as_begun(source: Dataset, run: Run, info: ModelInfo) -> Dataset:
    """The set as the run split it, provided that its images and labels are the same."""

    def as_trained(samples: Sequence[Sample]) -> list[str]:
        known = set(info.trained_on)
        return [
            "train" if mark in known else "val" for mark in image_hashes([s.image for s in samples])
        ]

    labels = run.read_record()["labels"]
    if _digest(dataset := with_validation(source)) == labels:
        return dataset
    # Which images count as near-duplicates, and so which are held out, differs between releases.
    with suppress(UserError):
        if _digest(dataset := with_validation(source, as_trained)) == labels:
            return dataset
    raise UserError(
        f"The images or labels in {source.path} are not those that {run.folder} began with."
        f" Start a new run with --model {run.last}."
    )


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

    return data if isinstance(data, Dataset) else load_dataset(data, options.classes, choose)


def _join(options: TrainOptions) -> "Cluster":
    """Wait for any other workers."""
    load_keras()
    from yolov3.training.backends.cluster import join_cluster

    cluster = join_cluster()
    if cluster.workers > 1 and not options.out:
        raise UserError("With several workers, give each the same --out.")
    return cluster


def _require_same_task(
    cluster: "Cluster", dataset: Dataset, options: TrainOptions, step: int
) -> None:
    # Paths may differ from one machine to another.
    paths = dict.fromkeys(("model", "classes", "anchors", "out", "accumulate"))
    task = zlib.crc32(repr((_digest(dataset), _as_json(options) | paths, step)).encode())
    if (cluster.gather(task) != task).any():
        raise UserError("The workers differ in their data, their options or their checkpoint.")


def _loader_and_learner(
    dataset: Dataset,
    network: "keras.Model",
    info: ModelInfo,
    options: TrainOptions,
    cluster: "Cluster",
) -> tuple["Loader", "Learner"]:
    from yolov3.training.backends.precision import training_precision
    from yolov3.training.data.loader import Loader
    from yolov3.training.learner import Learner

    precision = training_precision(options.precision)
    devices = f", on {cluster.replicas} devices" if cluster.replicas > 1 else ""
    log.info(f"Training on {device_name(has_gpu())} in {precision}{devices}.")
    warn_of_unused_gpu()
    loader = Loader(dataset.splits["train"], info, options, cluster)
    learner = Learner(network, info, keras_policy(precision), cluster, loader.batch_size)
    never_thaws = (options.freeze_epochs or 0) >= (options.epochs or math.inf)
    learner.fit_in_memory(loader.batch(0), options.accumulate, never_thaws)
    return loader, learner


def _as_json(options: TrainOptions) -> dict[str, Any]:
    values = {each.name: getattr(options, each.name) for each in fields(options)}
    for name in ("classes", "anchors", "out"):
        values[name] = values[name] and str(Path(values[name]).absolute())
    values["model"] = options.model and os.fspath(options.model)
    values["size"] = options.size and "x".join(map(str, parse_size(options.size, multiple=1)))
    return values


def _digest(dataset: Dataset) -> str:
    digest = hashlib.sha256(repr(dataset.classes).encode())
    for sample in dataset.samples:
        digest.update(
            os.fsencode(sample.image.name) + sample.boxes.tobytes() + sample.class_ids.tobytes()
        )
    return digest.hexdigest()
