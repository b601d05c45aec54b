"""Trains in another process, at low priority, each time that the labels have grown enough."""

import logging
import multiprocessing
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

import psutil
from tqdm import tqdm

from yolov3.labelling.checked import checked_dataset, for_training
from yolov3.models.runs import LOGS, Run, runs_in_logs
from yolov3.support.errors import UserError
from yolov3.support.files import numbered
from yolov3.support.messages import log
from yolov3.training.callbacks.callback import Callback, TrainingState
from yolov3.training.train import train

FIRST_IMAGES = 10

_GROWTH, _CHANGES = 0.2, (5, 50)
_STEPS_AN_IMAGE, _STEPS = 8, (120, 600)
_LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # Windows has classes


@dataclass(frozen=True)
class Round:
    """One training run, as the other process needs it."""

    roots: tuple[Path, ...]
    classes: tuple[str, ...]
    id_names: tuple[str, ...] | None
    unfinished: Path | None
    start: str | None
    """The model to go on from, or None for the trainer's default."""
    trained_on: tuple[str, ...]
    steps: int
    """Not minutes: at low priority, a busy machine may give it none of those."""


class Score(NamedTuple):
    """How a round ended."""

    images: int
    validation_images: int
    ap50: float | None
    """None if no image could be held out."""


class _Running(NamedTuple):
    process: BaseProcess
    answers: Connection


@dataclass
class Steps(Callback):
    """Gives a run a number of steps, and reports the share of them that is done."""

    steps: int
    report: Callable[[float], object] = lambda _: None

    def on_start(self, state: TrainingState) -> None:
        state.new_length = self.steps

    def on_step(self, state: TrainingState) -> None:
        self.report(state.step / self.steps)


def changes_needed(checked: int) -> int:
    """How many images must be new or corrected for another round to be worth its time."""
    return min(max(round(_GROWTH * checked), _CHANGES[0]), _CHANGES[1])


def steps_for(checked: int) -> int:
    """Short at first, since suggestions help most when they come soon."""
    return min(max(_STEPS_AN_IMAGE * checked, _STEPS[0]), _STEPS[1])


def earlier_run(roots: tuple[Path, ...], classes: tuple[str, ...]) -> Run | None:
    """The newest finished run in `logs/` that was trained on these sets."""
    finished = {}
    for run in filter(lambda each: each.best.is_file(), runs_in_logs()):
        with suppress(UserError):  # a damaged run is no reason not to label
            record = run.read_record()
            is_ours = any(Path(record["data"]).is_relative_to(root.resolve()) for root in roots)
            if is_ours and record.get("finished") and set(record["classes"]) & set(classes):
                finished[run] = record["finished"]
    return max(finished, key=finished.__getitem__, default=None)


class BackgroundTraining:
    """Runs one round at a time. Only the newest finished one is kept, in `logs/`."""

    def __init__(self, scratch: Path) -> None:
        self.run: Run | None = None
        self.scores: list[Score] = []
        self.problem: str | None = None
        self.progress: float | None = None
        """From 0 to 1, while a round runs."""
        self._folder = scratch / "run"
        self._running: _Running | None = None

    def begin(self, job: Round) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        context = multiprocessing.get_context("spawn")
        answers, sender = context.Pipe(duplex=False)
        process = context.Process(target=_work, args=(job, self._folder, sender))
        process.start()
        sender.close()
        self._running = _Running(process, answers)
        self.problem, self.progress = None, 0
        psutil.Process(process.pid).nice(_LOW_PRIORITY)  # before it has threads, which inherit it

    def collect(self) -> Run | None:
        """The run that has just finished, if one has. A failure goes to `problem`."""
        if (answer := self._last_answer()) is None:
            return None
        try:
            if isinstance(answer, str):
                raise UserError(answer)
            self._keep_run()
        except (UserError, OSError) as error:
            self.problem = f"Training failed. {error}"
            log.warning(self.problem)
            return None
        finally:
            self.stop()
        self.scores.append(answer)
        return self.run

    def stop(self) -> None:
        """End the running round, and lose only that."""
        if running := self._running:
            running.process.kill()
            running.process.join()
            running.answers.close()
        self._running = self.progress = None

    def _last_answer(self) -> Score | str | None:
        """How the round ended, if it has."""
        while self._running and self._running.answers.poll():
            try:
                answer: float | Score | str = self._running.answers.recv()
            except EOFError:
                return "Its process ended early, perhaps for lack of memory."
            if isinstance(answer, Score | str):
                return answer
            self.progress = answer
        return None

    def _keep_run(self) -> None:
        names = numbered(LOGS.absolute() / time.strftime("%Y%m%d-%H%M%S-label"))
        folder = next(name for name in names if not name.exists())
        try:
            shutil.copytree(self._folder, folder)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        if self.run:
            shutil.rmtree(self.run.folder, ignore_errors=True)
        self.run = Run(folder)


def _work(job: Round, folder: Path, answers: Connection) -> None:
    """The other process. It sends its progress, then a `Score` or the reason for none."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server decides when this ends
    threading.Thread(target=_exit_with_server, daemon=True).start()
    log.setLevel(logging.ERROR)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
    try:
        answers.send(_train(job, folder, Steps(job.steps, answers.send)))
    except (UserError, OSError) as error:
        answers.send(str(error))
    except Exception as error:
        log.exception("Training failed.")
        answers.send(f"{type(error).__name__}: {error}")


def _train(job: Round, folder: Path, steps: Steps) -> Score:
    checked = checked_dataset(job.roots, job.classes, job.id_names)
    dataset = for_training(checked, job.unfinished, job.trained_on)
    run = train(dataset, model=job.start, out=folder, callbacks=[steps])
    learned, held_out = dataset.splits["train"], dataset.splits["val"]
    if held_out is learned:
        return Score(len(learned), 0, None)
    return Score(len(dataset.samples), len(held_out), run.read_record()["val_ap50"])


def _exit_with_server() -> None:
    """A killed server cannot end this process, so it ends itself."""
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)
