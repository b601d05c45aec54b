"""Puts names to class numbers, by the class list that lies nearest to each label file."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

from yolov3.data.annotations import ImageRecord, RawDataset, class_name
from yolov3.support.errors import UserError
from yolov3.support.messages import some
from yolov3.support.name_files import read_classes

CLASSES_FILE = "2007_classes.txt"
RECORD_FILE = "2007_source.json"
_PATTERNS = ("[Cc]lasses.txt", "*_classes.txt", "*.names", "_darknet.labels")


def class_files_in(folder: Path) -> list[Path]:
    """The class lists in a folder."""
    found = (path for pattern in _PATTERNS for path in folder.glob(pattern))
    return sorted(path for path in found if not path.name.startswith("."))


def classes_in(folder: Path, given: Sequence[str] | None = None) -> tuple[str, ...] | None:
    """A folder's own class list. `given` only settles which that is, where there are several."""
    files = class_files_in(folder)
    if (folder / RECORD_FILE).exists() and (given or files[1:]):
        # Ours numbers the classes of the training lists, which may be a choice from the set's.
        files = [path for path in files if path.name != CLASSES_FILE]
    lists = {read_classes(path) for path in files}
    if given and tuple(given) in lists:
        others = lists - {tuple(given)}
        if any(set(given) < set(other) for other in others):
            lists = others
        elif not any(set(given) == set(other) for other in others):
            lists = {tuple(given)}
    if lists and not _longest(lists):
        raise UserError(
            f"{some(files)} number the classes differently. Keep only the list that the labels"
            " were made with in that folder."
        )
    return _longest(lists)


def name_classes(raw: RawDataset, root: Path, given: Sequence[str] | None) -> None:
    """Name the numbered marks by the set's own lists or, only if it has none, by `given`."""
    list_in = functools.cache(lambda folder: classes_in(folder, given))

    @functools.cache
    def nearest(*folders: Path) -> tuple[str, ...] | None:
        above = [p for folder in folders for p in folder.parents if p.is_relative_to(root)]
        above.sort(key=lambda folder: -len(folder.parts))
        return next(filter(None, map(list_in, [*folders, *above, root])), None)

    own = [nearest(label.source.parent, label.image.parent) for label in raw.labels]
    lists = list(dict.fromkeys(filter(None, own or [list_in(root)])))
    # A folder with no list of its own, such as labels/val, goes by those of the others.
    shared = _longest(lists) if lists else given
    for label, classes in zip(raw.labels, own, strict=True):
        if lists and label.annotations and not (classes or shared):
            raise UserError(
                f"The folders of {root} number their classes differently, and {label.source.parent}"
                " has no class list. Put its classes.txt there."
            )
        put_names(label, classes or shared)
    raw.numbered = not lists
    names = tuple(dict.fromkeys(name for each in lists for name in each))
    raw.declared_classes = names or given


def put_names(label: ImageRecord, classes: Sequence[str] | None) -> None:
    """Replace each mark's number by its name."""
    try:
        label.annotations = [
            annotation._replace(
                name=class_name(annotation.name, classes, label.source, annotation.line or 0)
            )
            for annotation in label.annotations
        ]
    except UserError as error:
        label.annotations, label.problem = (), str(error)


def _longest(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...] | None:
    """The list that all the others begin, as labelImg leaves them when a class is added."""
    *others, longest = sorted([(), *lists], key=len)
    return longest if longest and all(longest[: len(each)] == each for each in others) else None
