"""A folder to build something in, which does not outlive a killed process for good."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from yolov3.support.errors import UserError
from yolov3.support.locks import locked
from yolov3.support.outputs import OUTPUT_MARK

# Made only under the lock, so a folder that holds it and is not locked has lost its process.
_FILES = "files"


@contextmanager
def work_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Yield an empty folder below `parent`, and remove it afterwards.

    It lies in a folder whose name starts with `prefix`. Such folders that killed processes left in
    `parent` are removed first.
    """
    parent.mkdir(parents=True, exist_ok=True)
    for abandoned in list(parent.glob(f"{prefix}*/{_FILES}")):
        with suppress(UserError, OSError):
            with locked(abandoned.parent, "Another command"):
                pass  # Windows cannot remove a lock's file while it is held
            shutil.rmtree(abandoned.parent)
    with (
        TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as folder,
        locked(Path(folder), "Another command"),
    ):
        Path(folder, OUTPUT_MARK).touch()
        Path(folder, _FILES).mkdir()
        yield Path(folder, _FILES)
