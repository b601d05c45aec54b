"""Names class ids, by the class list that lies nearest to each label file."""

import functools
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from yolov3.data.annotations import Annotation, ImageRecord, RawDataset, location
from yolov3.data.grouping import grouped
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
    """The class names that a folder's own list gives, or None if it has no list.

    `given`, the user's list, only decides between several lists in the folder.
    """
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


def name_classes(raw_dataset: RawDataset, root: Path, given: Sequence[str] | None) -> None:
    """Replace the records' class ids by names from the set's own lists.

    `given`, the user's list, is used only if the set has none.
    """
    list_in = functools.cache(lambda folder: classes_in(folder, given))

    def nearest(record: ImageRecord) -> tuple[str, ...] | None:
        folders = [record.source.parent, record.image.parent]
        above = [p for folder in folders for p in folder.parents if p.is_relative_to(root)]
        above.sort(key=lambda folder: -len(folder.parts))
        return next(filter(None, map(list_in, [*folders, *above, root])), None)

    by_folders = grouped(raw_dataset.records, lambda r: (r.source.parts[:-1], r.image.parts[:-1]))
    own = [nearest(records[0]) for records in by_folders.values()]
    lists = list(dict.fromkeys(filter(None, own or [list_in(root)])))
    # A folder with no list of its own, such as labels/val, goes by those of the others.
    shared = _longest(lists) if lists else given
    for records, classes in zip(by_folders.values(), own, strict=True):
        if names := classes or shared:
            apply_class_list(records, names)
        elif lists and any(record.annotations for record in records):
            raise UserError(
                f"The folders of {root} number their classes differently, and"
                f" {records[0].source.parent} has no class list. Put its classes.txt there."
            )
    raw_dataset.numbered = not lists
    raw_dataset.declared_classes = tuple(dict.fromkeys(chain.from_iterable(lists))) or given


def apply_class_list(records: Iterable[ImageRecord], classes: Sequence[str]) -> None:
    """Replace each annotation's class id by its name. An id past the list is a record's problem."""
    names = {str(class_id): name for class_id, name in enumerate(classes)}
    for record in records:
        try:
            record.annotations = [Annotation(names[e.name], *e[1:]) for e in record.annotations]
        except KeyError:
            stray = next(each for each in record.annotations if each.name not in names)
            record.annotations = []
            record.problem = (
                f"{location(record.source, stray.line)}: class id {stray.name} is out of range:"
                f" ids run from 0 to {len(classes) - 1}. Is the class list the right one?"
            )


def _longest(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...] | None:
    """The longest list, if each of the others is its beginning, and otherwise None.

    labelImg leaves such lists behind when a class is added.
    """
    *others, longest = sorted([(), *lists], key=len)
    return longest if longest and all(longest[: len(each)] == each for each in others) else None
