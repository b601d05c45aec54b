"""Finding the files that a list names, though it was written on another system or machine."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath


def folded(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def relative(path: Path, folder: Path) -> str:
    """The way from a folder to a file, with forward slashes; absolute across Windows drives."""
    target = path.parent.resolve() / path.name
    if target.drive != (folder := folder.resolve()).drive:
        return target.as_posix()
    return Path(os.path.relpath(target, folder)).as_posix()


class Finder:
    """Looks paths up, remembering the folders that it had to list."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, str]] = {}

    def find(self, written: str, bases: Sequence[Path]) -> Path | None:
        """The path below one of the bases or, if the data has moved, its longest tail that is."""
        parts = PurePosixPath(written.replace("\\", "/")).parts
        # A bare name could be another folder's picture, so a tail keeps one folder where it can.
        foreign = bool(parts) and (parts[0] == "/" or parts[0].endswith(":"))
        for start in range(len(parts) if foreign else max(len(parts) - 1, 1)):
            for base in bases:
                if found := self.existing(base.joinpath(*parts[start:])):
                    return found
        return None

    def existing(self, path: Path) -> Path | None:
        """The path as it is on disk, where it may differ in case or in how accents are encoded."""
        if os.path.exists(path):  # noqa: PTH110 - Path.exists raises for overlong names
            return path
        if path.parent == path or (parent := self.existing(path.parent)) is None:
            return None
        if parent not in self._listings:
            _, folders, files = next(os.walk(parent), ("", [], []))
            self._listings[parent] = {folded(name): name for name in folders + files}
        name = self._listings[parent].get(folded(path.name))
        return parent / name if name else None
