"""Starts or resumes a run. The data is checked before Keras loads, so mistakes show at once."""

import importlib.util
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from yolov3.data.checks.duplicates import fingerprints, leak_warning
from yolov3.data.dataset import UNSPLIT, Dataset
from yolov3.data.formats.list_record import LIST_FILES
from yolov3.data.load import load_dataset
from yolov3.data.merge import merge
from yolov3.data.splits.assign import with_validation
from yolov3.models.runs import Run
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, some
from yolov3.support.options import arguments_of
from yolov3.support.runtimes import load_keras, require_keras
from yolov3.training.callbacks.callback import Callback
from yolov3.training.data.transforms import Transform
from yolov3.training.options import TrainOptions
from yolov3.training.record import require_no_run, run_to_resume
from yolov3.training.schedule import Schedule

if TYPE_CHECKING:
    from yolov3.training.trainer import Trainer

Data: TypeAlias = str | Path | Dataset | Sequence[str | Path | Dataset]

_LOST_WORKER_ERRORS = ("UnavailableError", "AbortedError", "CancelledError")


@dataclass(frozen=True)
class _Arguments(TrainOptions):
    data: Data | None = None
    _: KW_ONLY
    callbacks: Sequence[Callback] = ()
    transform: Transform | None = None


@arguments_of(_Arguments)
def train(
    data: Data | None = None,
    *,
    callbacks: Sequence[Callback] = (),
    transform: Transform | None = None,
    **settings: Any,
) -> Run:
    """Train a detector, by default on the lists that `voc_annotation.py` wrote.

    `data` may be a list of sets, whose classes are matched by name. `model` may also be a
    `keras.Model` with YOLO's outputs, or a backbone function from an image tensor to feature maps
    at strides 8, 16 and 32. `transform(image, boxes)` returns both changed, before the recipe's own
    augmentation. The other keywords are the options of `train.py`.
    """
    require_keras()
    started, options = time.monotonic(), TrainOptions(**settings)
    if strays := [each for each in callbacks if not isinstance(each, Callback)]:
        raise UserError(f"{strays[0]!r} is not an instance of a subclass of yolov3.Callback.")
    if options.resume:
        run, options = run_to_resume(options, transform)
        dataset = training_splits(data or run.read_record()["source"], options)
        with _training() as lock:
            from yolov3.training.setup import resume_run

            return _fit(*resume_run(run, dataset, options, transform, lock), callbacks)
    options = options.with_recipe()
    if options.out:
        require_no_run(Path(options.out))
    dataset = with_validation(training_splits(data, options))
    return start_run(dataset, options, started, describe(dataset, options), callbacks, transform)


def start_run(
    dataset: Dataset,
    options: TrainOptions,
    started: float,
    warnings: list[str],
    callbacks: Sequence[Callback] = (),
    transform: Transform | None = None,
) -> Run:
    """A new run on a set that has been checked and split. Its minutes count from `started`."""
    with _training() as lock:
        from yolov3.training.setup import begin_run

        return _fit(*begin_run(dataset, options, transform, lock, started, warnings), callbacks)


@contextmanager
def _training() -> Iterator[ExitStack]:
    with _lost_worker_as_message(), ExitStack() as lock:
        load_keras()
        yield lock


def _fit(trainer: "Trainer", schedule: Schedule, callbacks: Sequence[Callback]) -> Run:
    (width, height), loader = trainer.info.size, trainer.loader
    crops = " on crops of {}x{},".format(*loader.canvas) if loader.canvas != loader.whole else ""
    log.info(
        f"Training for {count(schedule.epochs, 'epoch')} ({count(schedule.steps, 'step')}) at"
        f" {width}x{height},{crops} into {trainer.run.folder}."
    )
    trainer.fit(schedule, [*_standard_callbacks(trainer.options), *callbacks])
    return trainer.run


def _default_lists() -> Path:
    if not (lists := Path(LIST_FILES["train"])).is_file():
        raise UserError(f"There is no {lists} here. Run voc_annotation.py, or name a data set.")
    return lists


def training_splits(data: Data | None, options: TrainOptions) -> Dataset:
    """The splits to train and validate on. Each of several sets is validated on by itself."""
    parts = [data] if isinstance(data, str | os.PathLike | Dataset) else list(data or ())
    datasets = [_load(each, options) for each in parts or [_default_lists()]]
    if len(datasets) == 1:
        return datasets[0]
    merged = merge([with_validation(each) for each in datasets])
    if merged.partly_labelled:
        names = some(merged.partly_labelled)
        log.info(f"Not every set labels {names}. One that does not is no background for them.")
    return merged


def _load(data: str | Path | Dataset, options: TrainOptions) -> Dataset:
    def choose(names: Sequence[str]) -> list[str]:
        return ["train", "val"] if "train" in names else [UNSPLIT, "val"]

    if not isinstance(data, Dataset):
        return load_dataset(data, options.classes, choose)
    if options.classes:
        raise UserError("A Dataset has its classes already. Give classes to load_dataset.")
    return data


def describe(dataset: Dataset, options: TrainOptions) -> list[str]:
    """Print the set's counts and weaknesses, and return those that the report must repeat."""
    log.info(dataset.count_table())
    counts = zip(dataset.classes, dataset.box_counts("train"), strict=True)
    if (unseen := [name for name, boxes in counts if not boxes]) and not options.keep_classes:
        log.warning(f"These classes have no training boxes, so will never be found: {some(unseen)}")
    if leak := leak_warning(dataset.splits, fingerprints(dataset.samples)[0]):
        log.warning(leak)
    return [leak] if leak else []


def _standard_callbacks(options: TrainOptions) -> Iterator[Callback]:
    from yolov3.training.callbacks.early_stopping import EarlyStopping
    from yolov3.training.callbacks.history import Curves, History, TensorBoard
    from yolov3.training.callbacks.progress import Progress

    yield from (Progress(), History(), Curves())
    if importlib.util.find_spec("tensorboard"):
        yield TensorBoard()
    if options.patience:
        yield EarlyStopping(options.patience)


@contextmanager
def _lost_worker_as_message() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # By name, since with JAX there may be no TensorFlow to import.
        if os.environ.get("TF_CONFIG") and type(error).__name__ in _LOST_WORKER_ERRORS:
            raise UserError(
                "Another worker stopped or cannot be reached. Start them all again, with --resume"
                " if the run had begun."
            ) from error
        raise
