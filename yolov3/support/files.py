"""Reading users' files within limits, and writing without losing anything."""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import platformdirs

from utils import boxes
from yolov3.support.errors import UserError

MEGABYTE = 2**20
# `model_data` lies beside `utils`, in a checkout and in the wheel alike.
SHIPPED = Path(boxes.__file__).parents[1] / "model_data"
OUTPUT_MARK = ".yolov3-output"
RECEIPTS = ".yolov3-written"

_MAX_NAME_BYTES = 255
_SYSTEM_NAMES = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}


def cache_folder() -> Path:
    """Where downloads and compiled networks are kept."""
    return Path(os.environ.get("YOLOV3_CACHE") or platformdirs.user_cache_dir("yolov3"))


def read_bytes(path: Path, limit: int) -> bytes:
    """A file's content, unless it has more than `limit` bytes."""
    try:
        if (size := path.stat().st_size) > limit:
            raise UserError(
                f"{path} has {size:,} bytes, past the limit of {limit // MEGABYTE:,} MB for such"
                " a file. Is it the right one?"
            )
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_lines(path: Path, limit: int, errors: str = "strict") -> list[tuple[int, str]]:
    """The number and the stripped text of each line of a UTF-8 file that is not blank."""
    content = read_bytes(path, limit)
    try:
        text = content.decode("utf-8-sig", errors)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from error
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text. Save the file as UTF-8.")
    return [
        (number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()
    ]


def sha256(path: Path) -> str:
    """The hash of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that operating systems and tools leave behind."""
    return name.startswith(".") or name in _SYSTEM_NAMES


def _reraise(error: OSError) -> None:
    raise error


def walk(folder: Path, on_error: Callable[[OSError], None] = _reraise) -> Iterator[Path]:
    """Every file below a folder, in order, but for hidden ones and results in its subfolders."""
    seen: set[str] = set()
    results: set[Path] = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=on_error):
        real, base = os.path.realpath(parent), Path(parent)
        if real in seen or (seen and OUTPUT_MARK in names):
            folders.clear()
            continue
        if seen and RECEIPTS in names:
            results |= results_in(base)
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        paths = (base / name for name in sorted(names) if not is_hidden(name))
        yield from (path for path in paths if path not in results)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(8)}{path.suffix}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, all or nothing."""
    with replacing(path) as partial:
        # A file's name may not be Unicode. JSON reads these escapes back as that name.
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def write_new(path: Path, text: str) -> bool:
    """Write UTF-8 text, all or nothing, unless the name is taken. Returns whether it was free."""
    if os.path.lexists(path):
        return False
    write_text(path, text)
    return True


def results_folder(chosen: Path | None, parent: Path) -> Path:
    """Like `output_folder`, but one that the user chose stays theirs. Write with `OwnFiles`."""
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


def numbered(path: Path) -> Iterator[Path]:
    """`a.jpg`, `a-2.jpg`, `a-3.jpg` and so on, with the stem cut where a name would be too long."""
    for number in count(1):
        stem, ending = path.stem, (f"-{number}" if number > 1 else "") + path.suffix
        while stem and len(os.fsencode(stem + ending)) > _MAX_NAME_BYTES:
            stem = stem[:-1]
        yield path.with_name(stem + ending)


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
        """The name and its numbered forms, but for those that someone else's files have."""
        paths = numbered(self.folder / name)
        return (path for path in paths if not os.path.lexists(path) or self.is_ours(path))

    @contextmanager
    def writing(self, path: Path, group: str = "") -> Iterator[Path]:
        """Inside, write to one of `free_paths`. However that ends, the file gets its receipt."""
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
    """The files that we wrote into a folder, judged by name and size, which is enough to skip."""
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
            (folder := next(names)).mkdir()
        except FileExistsError:
            continue
        return folder
