"""Finds the files that a list names, even if it was written on another system or machine."""

import functools
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from yolov3.support.errors import UserError


def folded(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def relative(path: Path, folder: Path) -> str:
    """The path from a folder to a file, with forward slashes. It is absolute across drives."""
    target, folder = path.parent.resolve() / path.name, folder.resolve()
    if target.drive != folder.drive:
        return target.as_posix()
    return Path(os.path.relpath(target, folder)).as_posix()


class PathFinder:
    """Looks paths up, remembering the folders that it had to list."""

    def __init__(self) -> None:
        self._listing = functools.cache(_listing)
        self._folder = functools.cache(self.existing)
        self._first_written: dict[Path, str] = {}

    def find(self, written: str, bases: Sequence[Path]) -> Path | None:
        """Find a path below one of `bases`, or return None.

        If the data has moved, leading folders are dropped until the rest exists. For example,
        `C:/old/images/a.jpg` is found as `images/a.jpg`.
        """
        parts = PurePosixPath(written.replace("\\", "/")).parts
        # A bare name could be another folder's image, so a tail keeps one folder where it can.
        is_absolute = bool(parts) and (parts[0] == "/" or parts[0].endswith(":"))
        for start in range(len(parts) if is_absolute else max(len(parts) - 1, 1)):
            tail = parts[start:]
            for base in bases:
                if found := self.existing(base.joinpath(*tail)):
                    return found
            if tail[1:] and any(self._has_siblings(base.joinpath(*tail)) for base in bases):
                break  # its folder is here, so a shorter tail would be some other file
        return None

    def find_distinct(self, written: str, bases: Sequence[Path]) -> Path | None:
        """As `find`, but raises `UserError` if two different outdated paths lead to one file."""
        found = self.find(written, bases)
        written = written.replace("\\", "/")
        if found and not any(self.existing(base / written) for base in bases):
            other = self._first_written.setdefault(found, written)
            if folded(other) != folded(written):
                raise UserError(
                    f"Neither {other} nor {written} is there, and {found} could be either."
                    " Correct the paths."
                )
        return found

    def existing(self, path: Path) -> Path | None:
        """The path as it is on disk, where it may differ in case or in how accents are encoded."""
        if os.path.exists(path):  # noqa: PTH110 - Path.exists raises for overlong names
            return path
        parent = None if path.parent == path else self._folder(path.parent)
        name = self._listing(parent).get(folded(path.name)) if parent else None
        return parent / name if parent and name else None

    def _has_siblings(self, path: Path) -> bool:
        """Whether a missing file's folder is there, with other files of its type."""
        folder = self._folder(path.parent) if path.suffix else None
        ending = folded(path.suffix)
        return bool(folder and any(name.endswith(ending) for name in self._listing(folder)))


def _listing(folder: Path) -> dict[str, str]:
    """The names in a folder, by their folded form."""
    _, folders, files = next(os.walk(folder), ("", [], []))
    return {folded(name): name for name in folders + files}
