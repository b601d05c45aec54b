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
    """A box whose corners were out of order in its file. `written` has the file's order."""

    written: Box


class Annotation(NamedTuple):
    """One labelled object."""

    name: str
    """The object's class."""
    box: Box
    line: int | None = None
    """The line of the label file that it came from, for messages."""
    difficult: bool = False
    crowd: bool = False

    @property
    def counted(self) -> bool:
        """Whether a detector must find the object: it is neither difficult nor a crowd."""
        return not (self.difficult or self.crowd)


@dataclass(slots=True)
class ImageRecord:
    """One image's annotations, or the `problem` that kept them from being read."""

    image: Path
    source: Path
    """The label file. For a background image that has none, it is the image itself."""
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
        """Whether no person has labelled the image. A person's labels then replace these."""
        return self.model_labelled or self.is_implied


@dataclass
class RawDataset:
    """All the records of a data set. An image that is in two splits has two records."""

    path: Path
    records: list[ImageRecord]
    declared_classes: Sequence[str] | None = None
    """The set's own class list. If the set is `numbered`, this is the list that the user gave."""
    numbered: bool = False
    """Whether the set has class ids but no names of its own for them."""
    unlabelled: list[Path] = field(default_factory=list)
    """The images that have no label."""
    notes: list[str] = field(default_factory=list)
    """Warnings for the user."""
    split_roots: dict[Path, Path] = field(default_factory=dict)
    """For each folder of images, the folder whose `ImageSets` holds, or would hold, their split."""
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
    """Name a line of a file for a message, as in `a.xml, line 7`."""
    return f"{source}, line {line}" if line else str(source)
