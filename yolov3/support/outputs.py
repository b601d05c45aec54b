"""Folders for results, and the receipts that tell our files there from a user's."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from yolov3.support.files import numbered, sha256

OUTPUT_MARK = ".yolov3-output"
RECEIPTS = ".yolov3-written"


def results_folder(chosen: Path | None, parent: Path) -> Path:
    """Like `output_folder`, but a chosen folder is not marked as ours. Write with `OwnFiles`."""
    if chosen is None:
        return output_folder(None, parent)
    chosen.mkdir(parents=True, exist_ok=True)
    return chosen


def output_folder(chosen: Path | None, parent: Path) -> Path:
    """The folder that the user chose, else a new one in `parent`, named for the time.

    A folder that we make is marked as ours, so that no scan takes its images for inputs.
    """
    if chosen and chosen.is_dir():
        return chosen
    folder = chosen or _new_folder(parent / time.strftime("%Y%m%d-%H%M%S"))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / OUTPUT_MARK).touch()
    return folder


class Receipt(NamedTuple):
    """What shows that a file is one that we wrote, and that nobody has changed it."""

    name: str
    size: int
    sha256: str
    group: str


class OwnFiles:
    """The results in a folder that may hold a user's files too. Only they are ever replaced."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.receipts: dict[Path, Receipt] = {}
        with suppress(OSError):
            for line in (folder / RECEIPTS).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a killed process leaves half a line
                    receipt = Receipt(*json.loads(line))
                    self.receipts[folder / receipt.name] = receipt

    def is_ours(self, path: Path) -> bool:
        receipt = self.receipts.get(path)
        return bool(receipt and _has_size(path, receipt.size) and sha256(path) == receipt.sha256)

    def free_paths(self, name: str | Path) -> Iterator[Path]:
        """The name and its numbered forms, leaving out those that other files have taken."""
        paths = numbered(self.folder / name)
        return (path for path in paths if not os.path.lexists(path) or self.is_ours(path))

    @contextmanager
    def writing(self, path: Path, group: str = "") -> Iterator[Path]:
        """Yield one of `free_paths` to write to. The file gets a receipt, even if writing fails."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # a hard link to the old file keeps its content
        try:
            yield path
        finally:
            if path.is_file():
                name = path.relative_to(self.folder).as_posix()
                receipt = Receipt(name, path.stat().st_size, sha256(path), group)
                with (self.folder / RECEIPTS).open("a") as file:
                    file.write(json.dumps(receipt) + "\n")


def own_file(path: Path) -> AbstractContextManager[Path]:
    """Where to write a result: `path`, or a numbered name if a file that is not ours has that."""
    files = OwnFiles(path.parent)
    return files.writing(next(files.free_paths(path.name)))


def results_in(folder: Path) -> set[Path]:
    """The files that we wrote into a folder, so that a scan can skip them. Name and size decide."""
    receipts = OwnFiles(folder).receipts
    return {path for path, receipt in receipts.items() if _has_size(path, receipt.size)}


def _has_size(path: Path, size: int) -> bool:
    with suppress(OSError):
        return not path.is_symlink() and path.stat().st_size == size
    return False


def _new_folder(wanted: Path) -> Path:
    wanted.parent.mkdir(parents=True, exist_ok=True)
    names = numbered(wanted)
    while True:
        try:
            folder = next(names)
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
