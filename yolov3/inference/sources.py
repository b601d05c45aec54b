"""From files, folders and glob patterns to the pictures that they mean."""

import glob
from collections.abc import Iterable
from pathlib import Path

from yolov3.data.images import is_picture
from yolov3.files import OUTPUT_MARK, is_hidden, walk


def find_pictures(sources: Iterable[str]) -> tuple[dict[Path, Path], list[str]]:
    """Each picture with its path below its source, and why any source gave none."""
    pictures: dict[Path, Path] = {}
    failures = []
    for source in sources:
        path = Path(source).expanduser()
        if path.is_file():
            found = {path: Path(path.name)}
        elif path.is_dir():
            found = {file: file.relative_to(path) for file in walk(path) if is_picture(file)}
        else:
            found = _matching(path)
        if not found:
            exists = path.exists()
            failures.append(
                f"{source} holds no pictures." if exists else f"There is no picture {source}."
            )
        pictures |= found
    return pictures, failures


def _matching(pattern: Path) -> dict[Path, Path]:
    fixed = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    found: dict[Path, Path] = {}
    for name in sorted(glob.glob(str(pattern.relative_to(fixed)), root_dir=fixed, recursive=True)):  # noqa: PTH207
        below = Path(name)
        ours = any(
            (fixed / folder / OUTPUT_MARK).exists() for folder in (below, *below.parents[:-1])
        )
        if ours or any(map(is_hidden, below.parts)):
            continue
        files = walk(fixed / below) if (fixed / below).is_dir() else [fixed / below]
        found |= {file: file.relative_to(fixed) for file in files if is_picture(file)}
    return found
