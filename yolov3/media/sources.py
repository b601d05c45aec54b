"""Finds the images, videos, streams and cameras that a user has named."""

import functools
import glob
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from yolov3.media.addresses import MISTYPED_ADDRESS, STREAM, Streams, may_be_address
from yolov3.media.camera import Camera
from yolov3.media.images import is_image
from yolov3.media.video import VIDEO_SUFFIXES, VideoSource
from yolov3.support.outputs import OUTPUT_MARK, results_in
from yolov3.support.scanning import is_hidden, walk


@dataclass
class Sources:
    """Each input maps to the name for its results: its path below the folder that was given."""

    images: dict[Path, Path] = field(default_factory=dict)
    videos: dict[VideoSource, Path] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[Path]:
        return [*self.images, *(each for each in self.videos if isinstance(each, Path))]

    def fail(self, error: OSError) -> None:
        self.failures.append(f"Cannot read {error.filename}: {error.strerror}.")


def find_sources(names: Iterable[str], streams: Streams | None = None) -> Sources:
    """The images and videos that files, folders, glob patterns, addresses and camera numbers mean.

    Calls that share `streams` never give two streams the same name.
    """
    sources, streams = Sources(), Streams() if streams is None else streams
    for name in names:
        if STREAM.match(name):
            sources.videos[streams[name]] = Path("stream.mp4")
            continue
        try:
            _add_local(sources, name)
        except OSError as error:
            if may_be_address(name):
                sources.failures.append(f"A source {MISTYPED_ADDRESS}")
            else:
                sources.fail(error)
    return sources


def in_name_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted folder by folder, with numbers by value: `frame2.jpg` comes before `frame10.jpg`."""

    def pieces(name: str) -> list[str | int]:
        texts_and_numbers = enumerate(re.split(r"(\d+)", name))
        return [int(piece) if index % 2 else piece for index, piece in texts_and_numbers]

    def key(path: Path) -> tuple[object, ...]:
        return [(pieces(folder), folder) for folder in path.parent.parts], pieces(path.name)

    return sorted(paths, key=key)


def _add_local(sources: Sources, name: str) -> None:
    # Path.expanduser raises for a name like ~a.jpg.
    path = Path(name if os.path.lexists(name) else os.path.expanduser(name))  # noqa: PTH111
    number = re.fullmatch(r"(?:/dev/video)?([0-9]{1,3})", name)
    if number and not (path.is_file() or path.is_dir()):
        camera = Camera(int(number[1]))
        camera.ask_permission()  # here, since its frames are read on another thread
        sources.videos[camera] = Path(f"camera-{number[1]}.mp4")
    elif found := _files(path, sources.fail):
        sources.images |= {file: n for file, n in found.items() if not _is_video(file)}
        sources.videos |= {file: n for file, n in found.items() if _is_video(file)}
    elif path.exists():
        sources.failures.append(f"{name} holds no images or videos.")
    elif may_be_address(name):
        sources.failures.append(f"A source {MISTYPED_ADDRESS}")
    else:
        sources.failures.append(f"There is no image {name}.")


def _is_video(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix != ".ts":
        return suffix in VIDEO_SUFFIXES
    with suppress(OSError), path.open("rb") as file:  # TypeScript has this ending too
        return file.read(189)[::188] == b"GG"
    return True  # so that an unreadable file is reported


def _files(path: Path, on_error: Callable[[OSError], None]) -> dict[Path, Path]:
    """The files of a path, a folder or a glob pattern, each with the name for its results."""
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
    """The images and videos among files. Our results count only if there is nothing else."""
    found, results = [f for f in files if _is_video(f) or is_image(f)], results_in(folder)
    others = [file for file in found if file not in results]
    return {file: file.relative_to(folder) for file in in_name_order(others or found)}
