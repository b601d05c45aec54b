"""Starts or resumes a run. The data is checked before Keras loads, so mistakes show at once."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from yolov3.data.checks.duplicates import fingerprints, leak_warning
from yolov3.data.dataset import UNSPLIT, Dataset
from yolov3.data.formats.list_record import LIST_FILES
from yolov3.data.load import load_dataset
from yolov3.data.merge import merge
from yolov3.data.splits.assign import with_validation
from yolov3.data.validation import without_unchecked
from yolov3.models.runs import Run
from yolov3.support.errors import UserError
from yolov3.support.messages import log, some
from yolov3.support.options import ClassList, arguments_of
from yolov3.support.runtimes import load_keras, require_keras
from yolov3.training.callbacks.callback import Callback
from yolov3.training.data.transforms import Transform
from yolov3.training.options import Job, TrainOptions
from yolov3.training.record import require_no_run, run_to_resume

if TYPE_CHECKING:
    from yolov3.training.backends.cluster import Cluster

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
    """Train a detector, and return its run. The model to use is the run's `best`.

    Args:
        data: A data set, or a list of sets whose classes are matched by name. Default: the lists
            that `voc_annotation.py` wrote.
        callbacks: Your own `Callback` objects, which are called after the standard ones.
        transform: A function `(image, boxes) -> (image, boxes)`. It runs on each training image
            before the recipe's augmentation.
        settings: The options of `train.py`. Here `model` may also be a `keras.Model` with YOLO's
            outputs, or a function from an image tensor to feature maps at strides 8, 16 and 32.
    """
    require_keras()
    options = TrainOptions(**settings)
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise UserError(f"{callback!r} is not an instance of a subclass of yolov3.Callback.")
    if options.resume:
        run, options = run_to_resume(options, transform)
        source = training_splits(data or run.read_record()["source"], options.classes)
        with joined_cluster() as cluster:
            from yolov3.training.lifecycle import resume_run

            return resume_run(run, source, Job(options, callbacks, transform), cluster)
    job = Job(options.with_recipe(), callbacks, transform)
    dataset = checked_data(data, job)
    with joined_cluster() as cluster:
        from yolov3.training.lifecycle import begin_run
        from yolov3.training.start import open_start

        return begin_run(open_start(dataset, job.options, cluster.on_gpu), dataset, job, cluster)


def checked_data(data: Data | None, job: Job) -> Dataset:
    """Read a new run's data, and print its counts. A leak is also noted for the run's report."""
    if job.options.out:
        require_no_run(Path(job.options.out))
    dataset = with_validation(training_splits(data, job.options.classes))
    if not job.options.unchecked:
        dataset = without_unchecked(dataset)
    log.info(dataset.count_table())
    leak = leak_warning(dataset.splits, fingerprints(dataset.samples)[0])
    if leak:
        log.warning(leak)
        job.notes["warnings"] = [leak]
    return dataset


def _default_lists() -> Path:
    lists = Path(LIST_FILES["train"])
    if not lists.is_file():
        raise UserError(f"There is no {lists} here. Run voc_annotation.py, or name a data set.")
    return lists


def training_splits(data: Data | None, classes: ClassList = None) -> Dataset:
    """The splits to train and validate on. Each of several sets is validated on by itself."""
    parts = [data] if isinstance(data, str | os.PathLike | Dataset) else list(data or ())
    datasets = [_load(each, classes) for each in parts or [_default_lists()]]
    if len(datasets) == 1:
        return datasets[0]
    merged = merge([with_validation(each) for each in datasets])
    if merged.partly_labelled:
        names = some(merged.partly_labelled)
        log.info(
            f"Only some of the sets label {names}. In the other sets' images, the model is not"
            " taught that such objects are background."
        )
    return merged


def _load(data: str | Path | Dataset, classes: ClassList) -> Dataset:
    def choose(names: Sequence[str]) -> list[str]:
        return ["train", "val"] if "train" in names else [UNSPLIT, "val"]

    if not isinstance(data, Dataset):
        return load_dataset(data, classes, choose)
    if classes:
        raise UserError("A Dataset has its classes already. Give classes to load_dataset.")
    return data


@contextmanager
def joined_cluster() -> Iterator["Cluster"]:
    """Load Keras and wait for any other workers. Inside, a lost worker gives a plain message."""
    try:
        load_keras()
        from yolov3.training.backends.cluster import join_cluster

        yield join_cluster()
    except Exception as error:
        # By name, since with JAX there may be no TensorFlow to import.
        if os.environ.get("TF_CONFIG") and type(error).__name__ in _LOST_WORKER_ERRORS:
            raise UserError(
                "Another worker stopped or cannot be reached. Start them all again, with --resume"
                " if the run had begun."
            ) from error
        raise
