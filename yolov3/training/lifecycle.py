"""A run from its start, or from its checkpoint, to its report."""

import importlib.util
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

from yolov3.data.dataset import Dataset
from yolov3.models.formats.keras_file import save_model
from yolov3.models.load import open_model
from yolov3.models.runs import LOGS, Run
from yolov3.support.devices import device_name, warn_of_unused_gpu
from yolov3.support.errors import UserError
from yolov3.support.files import write_text
from yolov3.support.locks import locked
from yolov3.support.messages import count, log, some
from yolov3.support.options import optional_path
from yolov3.support.outputs import output_folder, own_file
from yolov3.training.backends.cluster import Cluster
from yolov3.training.callbacks.callback import Callback
from yolov3.training.callbacks.early_stopping import EarlyStopping
from yolov3.training.callbacks.history import Curves, History, TensorBoard
from yolov3.training.callbacks.progress import Progress
from yolov3.training.checkpoint import Position, load_checkpoint
from yolov3.training.data.loader import Loader
from yolov3.training.data.mirroring import handed_classes
from yolov3.training.finishing import finish
from yolov3.training.learner import Learner
from yolov3.training.options import Job, TrainOptions
from yolov3.training.pacing import fitted_to_deadline
from yolov3.training.plan import Plan, make_plan
from yolov3.training.record import (
    labels_digest,
    name_of,
    options_as_json,
    require_no_run,
    split_as_begun,
)
from yolov3.training.schedule import Schedule
from yolov3.training.start import Start
from yolov3.training.teacher import open_teacher
from yolov3.training.trainer import Trainer
from yolov3.training.validation import Validator

_LOCK_HOLDER = "Another training"


def begin_run(start: Start, dataset: Dataset, job: Job, cluster: Cluster) -> Run:
    """Plan a new run, give it a folder, and carry it out."""
    options, out = job.options, optional_path(job.options.out)
    _require_same_task(cluster, dataset, options, step=0)
    plan = make_plan(start, dataset, options, cluster)
    if options.given_recipe.flip is None and not plan.recipe.flip:
        handed = some(handed_classes(plan.info.classes))
        log.info(f"No image is mirrored, since left and right matter for {handed}.")
    loader, learner, validator = _parts(plan, dataset, job)
    callbacks = list(job.callbacks)
    if options.minutes:
        deadline = job.started + 60 * options.minutes
        plan, review = fitted_to_deadline(deadline, plan, options, loader, learner, validator)
        callbacks.append(review)
    run = Run(out if out and not cluster.is_chief else output_folder(out, LOGS))
    trainer = Trainer(run, plan, loader, learner, validator, Position())
    with ExitStack() as lock:
        if cluster.is_chief:
            lock.enter_context(locked(run.folder, _LOCK_HOLDER))
            _write_first_files(run, plan, trainer, _record(plan, dataset, job))
        return _carry_out(plan, trainer, dataset, options, callbacks)


def resume_run(run: Run, source: Dataset, job: Job, cluster: Cluster) -> Run:
    """Restore a run from its checkpoint, and carry it to its end."""
    options = job.options
    with ExitStack() as lock:
        if cluster.is_chief:
            lock.enter_context(locked(run.folder, _LOCK_HOLDER))
            for leftover in run.folder.glob(".partial-*"):
                leftover.unlink()
        record, last = run.read_record(), open_model(run.last)
        dataset = split_as_begun(source, run, last.info, options.unchecked)
        position, state = load_checkpoint(run.checkpoint)
        _require_same_task(cluster, dataset, options, position.step)
        start = Start(
            last.build(),
            last.info,
            fixed_layers=frozenset(record.get("fixed_layers", ())),
            new_heads=record.get("new_heads", options.from_scratch),
            kept_classes=record.get("kept_classes", 0),
        )
        as_planned = replace(
            options, recipe=options.given_recipe.with_defaults(record.get("recipe", {}))
        )
        plan = make_plan(start, dataset, as_planned, cluster)
        plan = replace(plan, schedule=Schedule(**record["schedule"], recipe=plan.recipe))
        loader, learner, validator = _parts(plan, dataset, job)
        learner.restore(state)
        log.info(f"Resuming at step {position.step}.")
        trainer = Trainer(run, plan, loader, learner, validator, position)
        return _carry_out(plan, trainer, dataset, options, job.callbacks)


def _parts(plan: Plan, dataset: Dataset, job: Job) -> tuple[Loader, Learner, Validator]:
    """What makes a plan's batches, what learns from them, and what scores the result."""
    options, cluster = job.options, plan.cluster
    devices = f", on {cluster.replicas} devices" if cluster.replicas > 1 else ""
    log.info(f"Training on {device_name(cluster.on_gpu)} in {plan.precision}{devices}.")
    if not cluster.on_gpu:
        warn_of_unused_gpu()
    teacher = open_teacher(options.teacher, plan.info) if options.teacher else None
    loader, learner = Loader(plan, job.transform, teacher), Learner(plan)
    # With --minutes the length is still open, and may well outlast --freeze-epochs.
    unfreezes = plan.schedule.unfreezes or bool(options.minutes and options.freeze_epochs)
    learner.fit_in_memory(loader.batch(0), options.accumulate, frozen=not unfreezes)
    return loader, learner, Validator(plan, dataset)


def _carry_out(
    plan: Plan, trainer: Trainer, dataset: Dataset, options: TrainOptions, own: Sequence[Callback]
) -> Run:
    state, cluster = trainer.state, plan.cluster
    crops = " on crops of {}x{},".format(*plan.canvas) if plan.canvas != plan.whole else ""
    length = f"{count(plan.schedule.epochs, 'epoch')} ({count(plan.schedule.steps, 'step')})"
    width, height = plan.info.size
    log.info(f"Training for {length} at {width}x{height},{crops} into {state.run.folder}.")
    callbacks = [*_standard_callbacks(options, cluster), *own] if cluster.is_chief else []
    with ExitStack() as started:
        for callback in callbacks:
            callback.on_start(state)
            started.callback(callback.on_end, state)
        trainer.fit(callbacks)
        if cluster.is_chief:
            finish(state.run, plan, dataset, state.history)
        state.finished = True
    cluster.gather(0)  # no worker returns before the files are there
    return state.run


def _standard_callbacks(options: TrainOptions, cluster: Cluster) -> Iterator[Callback]:
    yield from (Progress(cluster.on_gpu), History(), Curves())
    if importlib.util.find_spec("tensorboard"):
        yield TensorBoard()
    if options.patience:
        yield EarlyStopping(options.patience)


def _write_first_files(run: Run, plan: Plan, trainer: Trainer, record: dict[str, Any]) -> None:
    require_no_run(run.folder)  # one may have begun since the first look
    with ExitStack() as undo:  # without a record, these would only block the folder
        for path in (run.last, run.checkpoint):
            undo.callback(path.unlink, missing_ok=True)
        save_model(plan.start.network, plan.info, run.last)
        trainer.save_checkpoint()
        run.write_record(record)
        undo.pop_all()
    with own_file(run.folder / "recipe.yaml") as path:
        write_text(path, plan.recipe.to_yaml())


def _record(plan: Plan, dataset: Dataset, job: Job) -> dict[str, Any]:
    """What `run.json` holds: the data, the options, and the plan that was made of them."""
    return {
        "source": [str(each.absolute()) for each in dataset.parts] or str(dataset.path.absolute()),
        "data": dataset.image_folder,
        "classes": dataset.classes,
        "labels": labels_digest(dataset),
        "options": options_as_json(replace(job.options, batch_size=plan.batch_size)),
        "transform": job.transform and name_of(job.transform),
        "fixed_layers": sorted(plan.start.fixed_layers),
        "new_heads": plan.start.new_heads,
        "kept_classes": plan.start.kept_classes,
        "recipe": asdict(plan.recipe),
        "schedule": plan.schedule.to_json(),
        "device": f"{device_name(plan.cluster.on_gpu)} in {plan.precision}",
        **job.notes,
        "finished": None,
    }


def _require_same_task(
    cluster: Cluster, dataset: Dataset, options: TrainOptions, step: int
) -> None:
    """Refuse workers that would not be taking the same steps."""
    if cluster.workers > 1 and not options.out:
        raise UserError("With several workers, give each the same --out.")
    # Paths may differ from one machine to another.
    paths = dict.fromkeys(("model", "teacher", "classes", "anchors", "out", "accumulate"))
    task = labels_digest(dataset), options_as_json(options) | paths, step
    checksum = zlib.crc32(repr(task).encode())
    if (cluster.gather(checksum) != checksum).any():
        raise UserError("The workers differ in their data, their options or their checkpoint.")
