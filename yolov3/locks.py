"""Keeps two commands from writing into one folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from yolov3.errors import UserError

LOCK_FILE = ".yolov3-lock"


@contextmanager
def locked(folder: Path, holder: str) -> Iterator[None]:
    """Hold a folder, or say that `holder` does. The system releases a killed process's lock."""
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"{holder} is still writing to {folder}. Wait for it, or give another --out."
        ) from None
    with lock:
        yield
