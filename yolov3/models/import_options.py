"""What a user can tell us about a model file that does not describe itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from yolov3.support.errors import UserError
from yolov3.support.files import SHIPPED
from yolov3.support.messages import log
from yolov3.support.name_files import class_list, read_classes
from yolov3.support.options import ClassList, PathOption, require_between

_STANDARD_LISTS = {80: ("COCO", "coco_classes.txt"), 20: ("VOC", "voc_classes.txt")}


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    classes: ClassList = None
    """The class list of a model that holds none: Darknet weights, YOLOX or a Keras 2 file."""
    anchors: PathOption = None
    """The anchors of a Keras file that holds none."""
    scale_x_y: float | None = None
    """The scale_x_y of a model that lost its description when Keras saved it."""
    batch_norm_epsilon: float | None = None
    """For a Keras 2 file: 1e-3 if it was trained there, 1e-5 if only converted."""

    for_training: ClassVar[bool] = False
    may_assume_heads: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require_between("batch-norm-epsilon", self.batch_norm_epsilon, 1e-12, 1)
        require_between("scale-x-y", self.scale_x_y, 1, 1000)

    def class_names(self, model: Path, count: int) -> tuple[str, ...]:
        """The names of a model's `count` classes.

        They come from the user's list, or else from a `.names` file beside the model. With neither,
        80 classes are taken to be COCO's, and 20 to be VOC's.
        """
        source = _names_beside(model, count) if self.classes is None else self.classes
        if names := class_list(source):
            if len(names) == count:
                return names
            if not self.for_training:
                raise UserError(
                    f"{list_title(source)} names {len(names)} classes, but {model} has {count}."
                    " Give the list that it was trained with, as --classes."
                )
        if count in _STANDARD_LISTS:
            title, file_name = _STANDARD_LISTS[count]
            log.info(f"{model} has {count} unnamed classes: taking them to be {title}'s.")
            return read_classes(SHIPPED / file_name)
        if self.for_training:
            return unnamed_classes(count)
        raise UserError(
            f"{model} does not name its {count} classes. Give --classes FILE, one name a line."
        )


class StartOptions(ImportOptions):
    """For a model that training starts from, which can do without class names and anchors."""

    for_training = may_assume_heads = True

    @classmethod
    def of(cls, options: ImportOptions) -> Self:
        """The same options without the class list, since in training that is the data set's."""
        return cls(anchors=options.anchors, batch_norm_epsilon=options.batch_norm_epsilon)


class KeptStartOptions(StartOptions):
    """For a start whose heads are kept as they are, so that their boxes must be right."""

    may_assume_heads = False


def list_title(classes: ClassList) -> str:
    """What a message calls a class list."""
    return str(classes) if isinstance(classes, Path | str) else "The class list"


def unnamed_classes(count: int) -> tuple[str, ...]:
    """Stand-in class names, for a model that is only a start for training."""
    return tuple(f"unnamed class {number}" for number in range(count))


def _names_beside(model: Path, count: int) -> Path | None:
    if (namesake := model.with_suffix(".names")).is_file():
        return namesake
    lists = {read_classes(path): path for path in sorted(model.parent.glob("[!.]*.names"))}
    fitting = [path for names, path in lists.items() if len(names) == count]
    if len(fitting) > 1:
        raise UserError(f"{fitting[0]} and {fitting[1]} both fit {model}. Choose with --classes.")
    if fitting:
        log.info(f"Taking class names from {fitting[0]}.")
    return fitting[0] if fitting else None
