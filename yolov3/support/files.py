"""Reading users' files within limits, and writing without losing anything."""

import hashlib
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import platformdirs

from utils import boxes
from yolov3.support.errors import UserError

MEGABYTE = 2**20
# `model_data` lies beside `utils`, in a checkout and in the wheel alike.
SHIPPED = Path(boxes.__file__).parents[1] / "model_data"

_MAX_NAME_BYTES = 255


def cache_folder() -> Path:
    """Where downloads and compiled networks are kept."""
    return Path(os.environ.get("YOLOV3_CACHE") or platformdirs.user_cache_dir("yolov3"))


def read_bytes(path: Path, limit: int) -> bytes:
    """A file's content. A file of more than `limit` bytes is refused."""
    try:
        size = path.stat().st_size
        if size > limit:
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


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` only once it is whole and on disk."""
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


def write_texts(texts: Mapping[Path, str]) -> None:
    """Write many UTF-8 files quickly, into a folder that nobody sees until it is whole."""
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")


def numbered(path: Path) -> Iterator[Path]:
    """Yield `a.jpg`, `a-2.jpg`, `a-3.jpg` and so on. A name that is too long is shortened."""
    for number in count(1):
        stem, ending = path.stem, (f"-{number}" if number > 1 else "") + path.suffix
        while stem and len(os.fsencode(stem + ending)) > _MAX_NAME_BYTES:
            stem = stem[:-1]
        yield path.with_name(stem + ending)
