"""From what a user names to the images and videos that it means."""

import functools
import glob
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from yolov3.media.images import is_image
from yolov3.media.video import STREAM, VIDEO_SUFFIXES, VideoSource
from yolov3.support.outputs import OUTPUT_MARK, results_in
from yolov3.support.scanning import is_hidden, walk


@dataclass
class Sources:
    """Each input, and the name for its results: its path below the folder that the user named."""

    images: dict[Path, Path] = field(default_factory=dict)
    videos: dict[VideoSource, Path] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[Path]:
        return [*self.images, *(each for each in self.videos if isinstance(each, Path))]

    def fail(self, error: OSError) -> None:
        self.failures.append(f"Cannot read {error.filename}: {error.strerror}.")


def find_sources(names: Iterable[str]) -> Sources:
    """Files, folders, glob patterns, streams' addresses and cameras' numbers."""
    sources = Sources()
    for name in names:
        try:
            _add(sources, name)
        except OSError as error:
            sources.fail(error)
    return sources


def _add(sources: Sources, name: str) -> None:
    # Path.expanduser raises for a name like ~a.jpg.
    path = Path(name if os.path.lexists(name) else os.path.expanduser(name))  # noqa: PTH111
    if STREAM.match(name):
        sources.videos[name] = Path("stream.mp4")
    elif (camera := re.fullmatch(r"(?:/dev/video)?([0-9]{1,3})", name)) and not (
        path.is_file() or path.is_dir()
    ):
        sources.videos[int(camera[1])] = Path(f"camera-{camera[1]}.mp4")
    elif found := _files(path, sources.fail):
        sources.images |= {file: n for file, n in found.items() if not _is_video(file)}
        sources.videos |= {file: n for file, n in found.items() if _is_video(file)}
    elif path.exists():
        sources.failures.append(f"{name} holds no images or videos.")
    else:
        sources.failures.append(f"There is no image {name}.")


def _is_video(path: Path) -> bool:
    if (suffix := path.suffix.lower()) != ".ts":
        return suffix in VIDEO_SUFFIXES
    with suppress(OSError), path.open("rb") as file:  # TypeScript has this ending too
        return file.read(189)[::188] == b"GG"
    return True  # so that an unreadable file is reported


def _files(path: Path, on_error: Callable[[OSError], None]) -> dict[Path, Path]:
    if path.is_file():
        return {path: Path(path.name)}
    if path.is_dir():
        return _wanted(walk(path, on_error), path)
    fixed = next((parent for parent in path.parents if parent.is_dir()), Path())
    found: list[Path] = []
    results = functools.cache(results_in)
    for name in sorted(glob.glob(str(path.relative_to(fixed)), root_dir=fixed, recursive=True)):  # noqa: PTH207
        below, match = Path(name), fixed / name
        folders = [fixed / folder for folder in (below, *below.parents[:-1])]
        if not any(map(is_hidden, below.parts)) and not any(
            os.path.lexists(folder / OUTPUT_MARK) for folder in folders
        ):
            files = walk(match, on_error) if match.is_dir() else [match]
            found += [file for file in files if not any(file in results(f) for f in folders)]
    return _wanted(found, fixed)


def _wanted(files: Iterable[Path], folder: Path) -> dict[Path, Path]:
    """The images and videos. The folder's own results count only if it holds nothing else."""
    found, results = [f for f in files if _is_video(f) or is_image(f)], results_in(folder)
    others = [file for file in found if file not in results]
    return {file: file.relative_to(folder) for file in others or found}
