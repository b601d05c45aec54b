"""The regions file of each video in the page."""

import shlex
import threading
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from utils.boxes import Size
from yolov3.counting.regions import Regions, read_regions, write_regions
from yolov3.labelling.pictures import Moment, Picture
from yolov3.labelling.store import ChangedOnDisk
from yolov3.media.images import read_header
from yolov3.support.files import numbered


class RegionsFile:
    """One video's lines and zones."""

    def __init__(self, video: Path, path: Path, frames: Sequence[Picture]) -> None:
        self.video, self.path, self.frames = video, path, frames
        self.is_changed = False
        self._lock = threading.Lock()

    @property
    def command(self) -> str:
        """The one that counts with them."""
        return shlex.join(["yolov3", "predict", str(self.video), "--regions", str(self.path)])

    @property
    def size(self) -> Size:
        return read_header(self.frames[0].file()).size

    @property
    def version(self) -> int:
        return zlib.crc32(self.path.read_bytes()) if self.path.exists() else 0

    def read(self) -> Regions:
        """In the video's own pixels, whatever size they were drawn at."""
        regions = read_regions(self.path) if self.path.exists() else Regions()
        return regions.placed_on(self.size, str(self.video))

    def save(self, regions: Regions, version: int) -> int:
        """Write over the file of that `version`, and return the new one."""
        with self._lock:
            if version != self.version:
                raise ChangedOnDisk(f"Another tab or program has changed {self.path}.")
            write_regions(self.path, regions)
            self.is_changed = True
            return self.version


def regions_files(pictures: Sequence[Picture], out: Path | None) -> list[RegionsFile]:
    """`gate.regions.json` for `gate.mp4`, beside it or in `out`."""
    frames = defaultdict(list)
    for picture in pictures:
        if isinstance(picture.origin, Moment):
            frames[picture.origin.clip.path].append(picture)
    files: dict[Path, RegionsFile] = {}
    for video in sorted(frames):
        names = numbered((out or video.parent) / f"{video.stem}.regions.json")
        path = next(name for name in names if name not in files)
        files[path] = RegionsFile(video, path, frames[video])
    return list(files.values())
