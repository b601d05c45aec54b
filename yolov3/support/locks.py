"""Keeps two commands from writing into one folder or file. A killed process loses its lock."""

import os
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from yolov3.support.errors import UserError

LOCK_FILE = ".yolov3-lock"


def locked(folder: Path, holder: str) -> AbstractContextManager[None]:
    """Lock a folder. If it is locked already, the error says that `holder` is writing to it."""
    refusal = f"{holder} is still writing to {folder}. Wait for it, or give another --out."
    return _holding(folder / LOCK_FILE, refusal)


@contextmanager
def locked_file(path: Path, holder: str) -> Iterator[None]:
    """Lock one file, by whichever name it is reached. Devices and pipes need no lock."""
    if path.exists() and not path.is_file():
        yield
        return
    real = path.resolve()
    lock = real.with_name(f"{LOCK_FILE}-{zlib.crc32(os.fsencode(real.name.casefold())):08x}")
    with _holding(lock, f"{holder} is still writing {path}. Wait for it, or name another file."):
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, releasing it removes it
                lock.unlink()


@contextmanager
def _holding(lock_file: Path, refusal: str) -> Iterator[None]:
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise UserError(refusal) from None
    with lock:
        yield
