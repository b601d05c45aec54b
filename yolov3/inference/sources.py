"""From what a user names to the pictures and videos that it means."""

import glob
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from yolov3.data.images import is_picture
from yolov3.files import OUTPUT_MARK, is_hidden, walk
from yolov3.inference.video import STREAM, VIDEO_SUFFIXES


@dataclass
class Sources:
    """Each input with its path below what the user named, which its results take."""

    pictures: dict[Path, Path] = field(default_factory=dict)
    videos: dict[Path | str | int, Path] = field(default_factory=dict)
    """Files, streams' addresses and cameras' numbers."""
    failures: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[Path]:
        return [*self.pictures, *(each for each in self.videos if isinstance(each, Path))]


def find_sources(names: Iterable[str]) -> Sources:
    """Files, folders, glob patterns, streams' addresses and cameras' numbers."""
    sources = Sources()
    for name in names:
        path = Path(name).expanduser()
        if STREAM.match(name):
            sources.videos[name] = Path("stream.mp4")
        elif (camera := re.fullmatch(r"(?:/dev/video)?([0-9]{1,3})", name)) and not (
            path.is_file() or path.is_dir()
        ):
            sources.videos[int(camera[1])] = Path(f"camera-{camera[1]}.mp4")
        elif found := _files(path):
            sources.pictures |= {file: n for file, n in found.items() if not _is_video(file)}
            sources.videos |= {file: n for file, n in found.items() if _is_video(file)}
        elif path.exists():
            sources.failures.append(f"{name} holds no pictures or videos.")
        else:
            sources.failures.append(f"There is no picture {name}.")
    return sources


def _is_video(path: Path) -> bool:
    if (suffix := path.suffix.lower()) != ".ts":
        return suffix in VIDEO_SUFFIXES
    with path.open("rb") as file:  # TypeScript has this ending too
        return file.read(189)[::188] == b"GG"


def _files(path: Path) -> dict[Path, Path]:
    if path.is_file():
        return {path: Path(path.name)}
    if path.is_dir():
        return _wanted(walk(path), path)
    fixed = next((parent for parent in path.parents if parent.is_dir()), Path())
    found: dict[Path, Path] = {}
    for name in sorted(glob.glob(str(path.relative_to(fixed)), root_dir=fixed, recursive=True)):  # noqa: PTH207
        below = Path(name)
        ours = any(
            (fixed / folder / OUTPUT_MARK).exists() for folder in (below, *below.parents[:-1])
        )
        if not ours and not any(map(is_hidden, below.parts)):
            match = fixed / below
            found |= _wanted(walk(match) if match.is_dir() else [match], fixed)
    return found


def _wanted(files: Iterable[Path], folder: Path) -> dict[Path, Path]:
    return {file: file.relative_to(folder) for file in files if _is_video(file) or is_picture(file)}
