"""The hidden folder in which an export is written and checked."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from yolov3.support.errors import UserError
from yolov3.support.locks import locked

_PREFIX = ".yolov3-export-"
# Made only under the lock, so a folder that holds it and is not locked has lost its process.
_FILES = "files"


@contextmanager
def staged(files: list[Path]) -> Iterator[Path]:
    """A stand-in for the first file. All the files take their places only if all goes well."""
    parent = files[0].absolute().parent
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(parent)
    with (
        TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True) as folder,
        locked(Path(folder), "An export"),
    ):
        Path(folder, _FILES).mkdir()
        stand_ins = [Path(folder, _FILES, f"model{path.suffix}") for path in files]
        yield stand_ins[0]
        for new, path in zip(stand_ins, files, strict=True):
            if new.is_dir():
                shutil.copytree(new, path, dirs_exist_ok=True)
            else:
                new.replace(path)


def _remove_abandoned(parent: Path) -> None:
    for files in list(parent.glob(f"{_PREFIX}*/{_FILES}")):
        with suppress(UserError, OSError):
            with locked(files.parent, "An export"):
                pass  # Windows cannot remove a lock's file while it is held
            shutil.rmtree(files.parent)
