"""What label files say, before it is checked against the images. Every reader returns this."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from utils.boxes import Size
from yolov3.support.errors import UserError

Box: TypeAlias = tuple[float, float, float, float]
"""x1, y1, x2, y2."""


class ReorderedBox(tuple[float, float, float, float]):
    """A box whose corners were out of order in its file. `written` is as they were."""

    written: Box


class Annotation(NamedTuple):
    """One labelled object."""

    name: str
    """Its class."""
    box: Box
    line: int | None = None
    """In the label file, for messages."""
    difficult: bool = False
    crowd: bool = False

    @property
    def counted(self) -> bool:
        """Whether a detector must find it."""
        return not (self.difficult or self.crowd)


@dataclass(slots=True)
class ImageRecord:
    """One image's annotations, or the `problem` that kept them from being read."""

    image: Path
    source: Path
    """The label file, or the image itself if it is background for want of one."""
    annotations: list[Annotation] = field(default_factory=list)
    split: str | None = None
    declared_size: Size | None = None
    """The image's size according to the label file."""
    in_fractions: bool = False
    """Whether the boxes are fractions of the image's sides, not pixels."""
    problem: str | None = None
    model_labelled: bool = False
    """Whether a model wrote the labels, and nobody has edited or confirmed them since."""
    gives_centres: bool = False
    """Whether a file in pixels gives each box's centre. A file in fractions always does."""

    @contextmanager
    def catching_faults(self) -> Iterator[None]:
        """Inside, a `UserError` spoils only this image: it becomes the record's first problem."""
        try:
            yield
        except UserError as error:
            self.problem = self.problem or str(error)

    @property
    def is_implied(self) -> bool:
        """Whether the image is background only because it has no label file."""
        return self.source == self.image and not self.problem

    @property
    def is_provisional(self) -> bool:
        """Whether no person has labelled the image, so that any person's labels supersede these."""
        return self.model_labelled or self.is_implied


@dataclass
class RawDataset:
    """All the records of a data set. An image has one for each split that it is in."""

    path: Path
    records: list[ImageRecord]
    declared_classes: Sequence[str] | None = None
    """The set's own class list, or the user's if the set is `numbered`."""
    numbered: bool = False
    """Whether the set has class ids but no names of its own for them."""
    unlabelled: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    split_roots: dict[Path, Path] = field(default_factory=dict)
    """By folder of images, the folder whose `ImageSets` keep their split, or would."""
    folders: set[Path] = field(default_factory=set)
    """The folders that were searched for its files."""

    @property
    def lacks_names(self) -> bool:
        """Whether each class's name is still just its id."""
        return self.numbered and self.declared_classes is None

    @property
    def has_boxes(self) -> bool:
        return any(record.annotations for record in self.records)

    def find_unlabelled(self, images: Iterable[Path]) -> None:
        """Set `unlabelled` to those of the images that have no record."""
        labelled = {record.image for record in self.records}
        self.unlabelled = [image for image in images if image not in labelled]

    def classes(self) -> tuple[str, ...]:
        """The declared classes, then any others in alphabetical order."""
        found = {each.name for record in self.records for each in record.annotations}
        if self.lacks_names:
            return tuple(map(str, range(max(map(int, found), default=-1) + 1)))
        declared = tuple(self.declared_classes or ())
        return declared + tuple(sorted(found.difference(declared)))


def location(source: Path, line: int | None) -> str:
    """How a message names a line of a file."""
    return f"{source}, line {line}" if line else str(source)
