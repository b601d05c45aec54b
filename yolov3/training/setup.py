"""Puts a `Trainer` together, for a new run or from a checkpoint."""

import math
import zlib
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace

import keras
import numpy as np

from yolov3.data.class_names import match_classes
from yolov3.data.dataset import Dataset, Sample
from yolov3.data.merge import with_class_ids
from yolov3.models.formats.keras_file import save_model
from yolov3.models.info import ModelInfo
from yolov3.models.load import open_model
from yolov3.models.runs import LOGS, Run
from yolov3.support.devices import device_name, has_gpu, keras_policy, warn_of_unused_gpu
from yolov3.support.errors import UserError
from yolov3.support.files import write_text
from yolov3.support.locks import locked
from yolov3.support.messages import log
from yolov3.support.options import optional_path
from yolov3.support.outputs import output_folder, own_file
from yolov3.training.backends.cluster import Cluster, join_cluster
from yolov3.training.backends.precision import training_precision
from yolov3.training.checkpoint import Position, load_checkpoint
from yolov3.training.data.loader import Loader
from yolov3.training.data.transforms import Transform
from yolov3.training.learner import Learner
from yolov3.training.options import TrainOptions
from yolov3.training.planning import plan
from yolov3.training.recipe import Recipe
from yolov3.training.record import (
    labels_digest,
    name_of,
    options_as_json,
    require_no_run,
    split_as_begun,
)
from yolov3.training.schedule import Schedule
from yolov3.training.start import starting_network
from yolov3.training.teacher import open_teacher
from yolov3.training.trainer import Trainer

_LOCK_HOLDER = "Another training"


def begin_run(
    dataset: Dataset,
    options: TrainOptions,
    transform: Transform | None,
    lock: ExitStack,
    started: float,
    warnings: list[str],
) -> tuple[Trainer, Schedule]:
    """Build the network, plan the run, and write its first files. `lock` holds its folder."""
    cluster, out = _join(options), optional_path(options.out)
    _require_same_task(cluster, dataset, options, step=0)
    network, info, fixed, new_heads, kept = starting_network(dataset, options)
    samples = _to_learn(dataset, info, kept)
    recipe = options.full_recipe.for_start(new_heads).for_data(samples)
    loader = _loader(samples, info, options, cluster, transform)
    learner = make_learner(network, info, options, recipe, fixed, loader, cluster)
    run = Run(out if out and not cluster.is_chief else output_folder(out, LOGS))
    trainer = Trainer(run, dataset, info, options, recipe, loader, learner, cluster, Position())
    if not cluster.is_chief:
        return trainer, plan(trainer, started)

    lock.enter_context(locked(run.folder, _LOCK_HOLDER))
    require_no_run(run.folder)  # one may have begun since the first look
    with ExitStack() as undo:  # without a record, these would only block the folder
        for path in (run.last, run.checkpoint):
            undo.callback(path.unlink, missing_ok=True)
        schedule = plan(trainer, started)
        save_model(network, info, run.last)
        trainer.save_checkpoint()
        run.write_record(
            {
                "source": [str(each.absolute()) for each in dataset.parts]
                or str(dataset.path.absolute()),
                "data": dataset.image_folder,
                "classes": dataset.classes,
                "labels": labels_digest(dataset),
                "options": options_as_json(replace(options, batch_size=loader.batch_size)),
                "transform": transform and name_of(transform),
                "fixed_layers": sorted(fixed),
                "new_heads": new_heads,
                "kept_classes": kept,
                "schedule": schedule.to_json(),
                "warnings": warnings,
                "finished": None,
            }
        )
        undo.pop_all()
    with own_file(run.folder / "recipe.yaml") as path:
        write_text(path, recipe.to_yaml())
    return trainer, schedule


def resume_run(
    run: Run, source: Dataset, options: TrainOptions, transform: Transform | None, lock: ExitStack
) -> tuple[Trainer, Schedule]:
    """Restore a run from its checkpoint. `lock` holds its folder."""
    cluster = _join(options)
    if cluster.is_chief:
        lock.enter_context(locked(run.folder, _LOCK_HOLDER))
        for leftover in run.folder.glob(".partial-*"):
            leftover.unlink()
    record, last = run.read_record(), open_model(run.last)
    dataset = split_as_begun(source, run, last.info)
    position, state = load_checkpoint(run.checkpoint)
    _require_same_task(cluster, dataset, options, position.step)
    samples = _to_learn(dataset, last.info, record.get("kept_classes", 0))
    loader = _loader(samples, last.info, options, cluster, transform)
    recipe = options.full_recipe.for_start(record.get("new_heads", options.from_scratch))
    recipe = recipe.for_data(samples)
    fixed = record.get("fixed_layers", ())
    learner = make_learner(last.build(), last.info, options, recipe, fixed, loader, cluster)
    learner.restore(state)
    log.info(f"Resuming at step {position.step}.")
    trainer = Trainer(run, dataset, last.info, options, recipe, loader, learner, cluster, position)
    return trainer, Schedule(**record["schedule"], recipe=recipe)


def _join(options: TrainOptions) -> Cluster:
    """Wait for any other workers."""
    cluster = join_cluster()
    if cluster.workers > 1 and not options.out:
        raise UserError("With several workers, give each the same --out.")
    return cluster


def _require_same_task(
    cluster: Cluster, dataset: Dataset, options: TrainOptions, step: int
) -> None:
    # Paths may differ from one machine to another.
    paths = dict.fromkeys(("model", "teacher", "classes", "anchors", "out", "accumulate"))
    task = labels_digest(dataset), options_as_json(options) | paths, step
    checksum = zlib.crc32(repr(task).encode())
    if (cluster.gather(checksum) != checksum).any():
        raise UserError("The workers differ in their data, their options or their checkpoint.")


def _to_learn(dataset: Dataset, info: ModelInfo, kept_classes: int) -> list[Sample]:
    """The training samples with the model's class ids. Kept classes become background."""
    new_ids = match_classes(dataset.classes, info.classes)
    new_ids = np.where(new_ids < kept_classes, -1, new_ids).tolist()
    return [with_class_ids(sample, new_ids) for sample in dataset.splits["train"]]


def _loader(
    samples: list[Sample],
    info: ModelInfo,
    options: TrainOptions,
    cluster: Cluster,
    transform: Transform | None,
) -> Loader:
    teacher = open_teacher(options.teacher, info) if options.teacher else None
    return Loader(samples, info, options, cluster, transform, teacher)


def make_learner(
    network: keras.Model,
    info: ModelInfo,
    options: TrainOptions,
    recipe: Recipe,
    fixed: Collection[str],
    loader: Loader,
    cluster: Cluster,
) -> Learner:
    """A learner whose largest step has been tried."""
    precision = training_precision(options.precision)
    devices = f", on {cluster.replicas} devices" if cluster.replicas > 1 else ""
    log.info(f"Training on {device_name(has_gpu())} in {precision}{devices}.")
    warn_of_unused_gpu()
    learner = Learner(
        network, info, recipe, keras_policy(precision), cluster, loader.batch_size, fixed
    )
    stays_frozen = recipe.frozen_share == 1 and not options.from_scratch
    if options.freeze_epochs is not None:
        stays_frozen = options.freeze_epochs >= (options.epochs or math.inf)
    learner.fit_in_memory(loader.batch(0), options.accumulate, stays_frozen)
    return learner
