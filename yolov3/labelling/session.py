"""One sitting: the labels, the order of the images, the suggestions and the training."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from cyclopts import Parameter

from yolov3.data.editing.base import ImageKeys
from yolov3.evaluation.label_mistakes import Mistake
from yolov3.labelling import training
from yolov3.labelling.checked import checked_dataset
from yolov3.labelling.guesses import Guess, names_for
from yolov3.labelling.order import Order
from yolov3.labelling.pictures import Picture, find_pictures
from yolov3.labelling.regions import regions_files
from yolov3.labelling.store import Opened, Store
from yolov3.labelling.suggestions import Suggester
from yolov3.models.formats.exported import is_exported
from yolov3.models.load import default_start
from yolov3.support.errors import UserError
from yolov3.support.files import SHIPPED
from yolov3.support.messages import log
from yolov3.support.name_files import class_list, read_classes
from yolov3.support.options import ClassList, require_between

OrderName: TypeAlias = Literal["useful", "random", "name", "mistakes"]

_COCO_PRESET = "yolox-nano"
_IDLE_SECONDS = 0.25
_REVIEWED = 100  # the last pictures, by which a new model's threshold is set


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    classes: ClassList = None
    """The classes to offer, one name a line. You can also add them in the page."""
    model: Annotated[str | None, Parameter(metavar="MODEL")] = None
    """The model to suggest with, and to train on from. Default: the newest run on this data, else
    COCO's weights."""
    out: Path | None = None
    """Copy each frame or photo that you label to this folder. Default: photos stay where they are,
    and frames go to frames/ beside their video."""
    train: bool = True
    """Train in the background, as the labels grow."""
    steps: int | None = None
    """The length of each round of training. Default: from 120 to 600 steps, as the labels grow."""
    port: int = 0
    """Default: any that is free."""
    browser: bool = True
    """Open the page in the browser."""

    def __post_init__(self) -> None:
        require_between("port", self.port, 0, 65535)
        require_between("steps", self.steps, 1)


class NotReady(Exception):
    """The answer is being worked out. Ask again soon."""


class Session:
    """The server's threads ask it. All that takes long is done by `step`, on one more thread."""

    def __init__(self, sources: Sequence[str], options: LabelOptions, scratch: Path) -> None:
        self.options, self._given = options, class_list(options.classes)
        self.store = Store(find_pictures(sources, options.out, scratch), self._given)
        self.order = Order(self.store.pictures, self.store.is_checked)
        self.regions = regions_files(self.store.pictures, options.out)
        self.training = training.BackgroundTraining(scratch)
        self.suggester = Suggester(options.model) if options.model else None
        if self.suggester and not self.store.classes:
            self.store.classes = self.suggester.detector.classes
        self.problem: str | None = None
        """Why there are no suggestions, or no newer ones."""
        self.unfinished: Picture | None = None
        """The picture that is being labelled. It may lack boxes yet, so it is not trained on."""
        self.training_is_asked = False

        self._earlier = not options.model and training.earlier_run(self._roots, self.store.classes)
        self._start = options.model if options.model and not is_exported(options.model) else None
        self._has_learned = bool(options.model or self._earlier)
        self._coco_classes = read_classes(SHIPPED / "coco_classes.txt")
        self._mistakes: dict[Picture, list[Mistake]] | None = None
        self._mistakes_are_asked = False

    @property
    def _roots(self) -> tuple[Path, ...]:
        return tuple(self.store.sets)

    @property
    def images_until_training(self) -> int:
        """How many more must be checked or corrected before the next round."""
        checked = self.store.checked_images - bool(self.unfinished)
        changes = training.changes_needed(checked) - len(self.store.changed - {self.unfinished})
        return max(0, training.FIRST_IMAGES - checked, changes if self._has_learned else 0)

    def next_picture(self, order: OrderName, seen: Sequence[Picture]) -> Picture | None:
        """What to show after those `seen`, in any order but by name."""
        if order == "mistakes":
            return next((each for each in self._doubted() if each not in seen), None)
        if order == "random":
            return self.order.at_random(seen)
        return self.order.most_useful(seen, self._doubt)

    def guess(self, picture: Picture, opened: Opened) -> Guess | None:
        """Suggestions for an unchecked picture. None if its stored ones are all there is."""
        suggester, stored = self.suggester, [label.annotation.name for label in opened.labels]
        if opened.checked or not suggester or not suggester.knows(list(set(stored))):
            return None
        return suggester.guess(picture, self.store.classes)

    def mistakes_in(self, picture: Picture) -> list[Mistake]:
        return (self._mistakes or {}).get(picture, [])

    def forget_mistakes(self) -> None:
        """The next look for mistakes goes by the labels and the model as they are then."""
        self._mistakes = None

    def step(self) -> bool:
        """Do one piece of the slow work: train, load a model, or look ahead. False if idle."""
        try:
            self._follow_training()
            self._load_first_model()
            chores = self._find_mistakes, self._review, self.order.survey_one, self._look_ahead
            return any(chore() for chore in chores)
        except Exception as error:  # a runtime's own too, since labelling can go on without it
            if str(error) != self.problem:
                log.warning(str(error), exc_info=not isinstance(error, UserError | OSError))
            self.problem = str(error)
            return False

    def _follow_training(self) -> None:
        if run := self.training.collect():
            self._start = str(run.best)  # the last one is gone, even if this fails to load
            self._use(run.best)
        if self.training.progress is not None:
            return
        is_due = self.options.train and not self.images_until_training
        if self.training_is_asked or (is_due and self.store.box_counts()):
            self._begin_round()

    def _begin_round(self) -> None:
        self._load_first_model()
        start = self.suggester if self._start else None
        job = training.Round(
            self._roots,
            self.store.classes,
            self._given,
            unfinished=self.unfinished.image if self.unfinished else None,
            start=self._start,
            trained_on=start.detector.info.trained_on if start else (),
            steps=self.options.steps or training.steps_for(self.store.checked_images),
        )
        self.store.changed &= {self.unfinished}
        self._has_learned, self.training_is_asked = True, False
        self.training.begin(job)

    def _use(self, model: Path) -> None:
        self.suggester, self._start, self.problem = Suggester(model), str(model), None

    def _load_first_model(self) -> None:
        """The last run on this data or, once a class has one of COCO's names, COCO's weights."""
        if self.suggester:
            return
        if run := self._earlier:
            self._earlier = None
            self._use(run.best)
        elif names_for(self._coco_classes, self.store.classes):
            self._coco_classes = ()  # if the download fails, it is not tried again
            self.suggester = Suggester(default_start(_COCO_PRESET))

    def _review(self) -> bool:
        """Test the model on one more picture that the user has finished. False if none is left."""
        if not (suggester := self.suggester):
            return False
        for picture in reversed(self.store.newly_checked()[-_REVIEWED:]):
            if picture is not self.unfinished and not suggester.has_reviewed(picture):
                with suppress(UserError, OSError):  # the page names a damaged file if it is opened
                    labels = [each.annotation for each in self.store.open(picture).labels]
                    suggester.review(picture, labels, self.store.classes)
                    return True
        return False

    def _look_ahead(self) -> bool:
        """Run the model on one more candidate. Returns whether any was left."""
        if not (suggester := self.suggester):
            return False
        picture = next((each for each in self.order.pool() if not suggester.has_seen(each)), None)
        if picture:
            try:
                suggester.guess(picture, self.store.classes)
            except (UserError, OSError) as error:
                picture.problem = str(error)
        return bool(picture)

    def _doubt(self, picture: Picture) -> float | None:
        """The sum of the model's doubts, once variety has had its turn and the model has run."""
        suggester, classes = self.suggester, self.store.classes
        is_early = self.store.checked_images < training.FIRST_IMAGES
        if is_early or not suggester or not suggester.has_seen(picture):
            return None
        return float(suggester.guess(picture, classes).doubts.sum())

    def _doubted(self) -> dict[Picture, list[Mistake]]:
        if not self.suggester:
            raise UserError("Finding mistakes needs a model. Wait for training, or give --model.")
        if self._mistakes is None:
            self._mistakes_are_asked = True
            raise NotReady
        return self._mistakes

    def _find_mistakes(self) -> bool:
        if not self._mistakes_are_asked or not self.suggester:
            return False
        found: dict[Path, list[Mistake]] = {}
        try:
            dataset = checked_dataset(self._roots, self.store.classes, self._given)
            found = self.suggester.mistakes(dataset)
        finally:  # after a failure too, so that the page stops waiting
            key = ImageKeys()
            pictures = {key(picture.image): picture for picture in self.store.pictures}
            self._mistakes = {
                pictures[key(image)]: each
                for image, each in found.items()
                if key(image) in pictures
            }
            self._mistakes_are_asked = False
        return True


@contextmanager
def open_session(sources: Sequence[str], options: LabelOptions) -> Iterator[Session]:
    """A session at work. On leaving, a round that has not finished is dropped."""
    with tempfile.TemporaryDirectory(prefix="yolov3-label-", ignore_cleanup_errors=True) as scratch:
        session, stop = Session(sources, options, Path(scratch)), threading.Event()

        def work() -> None:
            while not stop.is_set():
                if not session.step():
                    stop.wait(_IDLE_SECONDS)

        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        try:
            yield session
        finally:
            stop.set()
            worker.join(timeout=10)  # it may be in the middle of a download
            session.training.stop()
