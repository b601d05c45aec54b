"""Reads lists of images, such as those in VOC's `ImageSets/Main`, and matches lines to images."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from yolov3.data.layout.paths import folded
from yolov3.data.limits import MAX_INDEX_BYTES
from yolov3.data.split_names import CVAT_UNSPLIT, split_of_list_name
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.files import read_lines
from yolov3.support.scanning import is_hidden

SPLIT_FOLDER = Path("ImageSets/Main")
REMOVED_FILE = "removed.txt"

# Folders that say what kind of file they hold, and so are no part of an image's identity.
_KIND_FOLDERS = {"images", "jpegimages", "annotations", "labels"}
_LIST_NAMES = ("train", "val", "test", "trainval")
# A list of one class ends each line with whether the image holds that class.
_FLAG = re.compile(r"\s(-1|0|1)$")
_ENDINGS = "|".join(map(re.escape, [*IMAGE_SUFFIXES, ".xml", ".json"]))
# Boxes, or the label file's path, may follow the image's.
_FILE_NAME = re.compile(rf'"?(.+?)(?:{_ENDINGS})"?(?:\s.*)?', re.IGNORECASE)


def image_id(path: Path, root: Path) -> str:
    """The id that `ImageSets` uses for an image or its label file, below the folder `root`.

    For example, `JPEGImages/day/a.jpg` and `Annotations/day/a.xml` both have the id `day/a`.
    """
    depth = len(root.parts)
    # An image outside the set, as one unpacked from a LabelMe file is, goes by its name alone.
    below = path.parts[depth:-1] if path.parts[:depth] == root.parts else ()
    folders = [part for part in below if part.lower() not in _KIND_FOLDERS]
    return as_id("/".join([*folders, path.stem]))


def as_id(text: str) -> str:
    """Normalise an id, so that it compares equal whichever system wrote it."""
    return unicodedata.normalize("NFC", text.replace("\\", "/").strip())


class ImageIds:
    """Tells which of a set's images a line of a list means."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)
        self._folded: dict[str, str | None] = {}
        for each in self._ids:
            self._folded[folded(each)] = None if folded(each) in self._folded else each

    def find(self, line: str) -> str | None:
        """The id that a line means, or None. A line is an id, or an image's or label's path."""
        line = as_id(line)
        if line in self._ids:
            return line
        match = _FILE_NAME.fullmatch(line)
        parts = (match[1] if match else line.strip('"')).removeprefix("./").split("/")
        kinds = [at for at, part in enumerate(parts[:-1]) if part.lower() in _KIND_FOLDERS]
        # What lies above the folder of images may differ; what lies below tells namesakes apart.
        is_absolute = not parts[0] or parts[0].endswith(":")
        last_start = kinds[-1] if kinds else len(parts) - (1 if is_absolute else 2)
        for start in range(max(last_start, 0) + 1):
            each = "/".join(parts[at] for at in range(start, len(parts)) if at not in kinds)
            found = each if each in self._ids else self._folded.get(folded(each))
            if found:
                return found
        return None


def list_lines(path: Path) -> list[str]:
    """The lines of a list of images. They need not be UTF-8, since file names need not be."""
    return [text for _, text in read_lines(path, MAX_INDEX_BYTES, "surrogateescape")]


def list_files(folder: Path) -> dict[str, Path]:
    """The list of each split, and of `trainval`. `val.txt` is preferred to `valid.txt`."""
    files = {}
    for path in sorted(_text_files(folder), key=lambda each: each.stem in _LIST_NAMES):
        if path.stem.isalpha():
            files[split_of_list_name(path.stem) or path.stem.lower()] = path
    return {name: files[name] for name in _LIST_NAMES if name in files}


def other_lists(folder: Path) -> list[Path]:
    """The lists in a folder that give no split, apart from the lists of one class."""
    known = {*list_files(folder).values(), folder / REMOVED_FILE, folder / f"{CVAT_UNSPLIT}.txt"}
    others = (path for path in _text_files(folder) if path not in known)
    return [path for path in others if not all(map(_FLAG.search, list_lines(path)))]


def read_ids(folder: Path) -> dict[str, list[str]]:
    """Read the lines of each split from an `ImageSets/Main` folder."""
    lines = {name: list_lines(path) for name, path in list_files(folder).items()}
    if lines.keys() <= {"test"}:
        lines = _lines_of_class_lists(folder) | lines
    ids = {
        name: list(dict.fromkeys(map(as_id, lines[name]))) for name in _LIST_NAMES if name in lines
    }
    both = ids.pop("trainval", None)
    if both and not ids.get("train"):
        held_out = set(ids.get("val", ()))
        ids["train"] = [each for each in both if each not in held_out]
    return ids


def _lines_of_class_lists(folder: Path) -> dict[str, list[str]]:
    """The images in each split's `CLASS_SPLIT.txt` files. VoTT stores its split only there."""
    by_split: dict[str, list[str]] = defaultdict(list)
    for path in _text_files(folder):
        class_name, _, name = path.stem.rpartition("_")
        name = split_of_list_name(name) or name.lower()
        if class_name and name in _LIST_NAMES:
            lines = list_lines(path)
            if all(map(_FLAG.search, lines)):
                by_split[name] += [_FLAG.sub("", line) for line in lines]
    return dict(by_split)


def _text_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.[tT][xX][tT]") if not is_hidden(path.name))
