"""The photos and frames that may be labelled, and the data set that each one goes into."""

import filecmp
import io
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from utils.boxes import Array
from yolov3.data.editing.base import absolute
from yolov3.data.editing.label_set import read_if_labelled, root_of
from yolov3.data.formats import yolo_config
from yolov3.data.layout.paths import folded
from yolov3.labelling.clips import Clip
from yolov3.media.images import is_image
from yolov3.media.sources import Sources, find_sources, in_name_order
from yolov3.support.errors import UserError
from yolov3.support.files import numbered, replacing
from yolov3.support.messages import log

FRAME_FOLDER = "frames"


class Moment(NamedTuple):
    """A frame of a video."""

    clip: Clip
    seconds: float
    scratch_file: Path
    """Where it is kept, once decoded, for as long as the page runs."""


@dataclass(eq=False)
class Picture:
    """An image to label."""

    image: Path
    """Its file in the data set. A frame or a copy is there only once it has a label."""
    root: Path
    """The data set's folder."""
    origin: Path | Moment | None = None
    """The photo or the frame that `image` is made from."""
    problem: str | None = None
    """Why it cannot be shown, once that has been tried."""

    @property
    def name(self) -> str:
        """What the page calls it."""
        if isinstance(self.origin, Moment):
            minutes, seconds = divmod(self.origin.seconds, 60)
            return f"{self.origin.clip.path.name} at {minutes:.0f}:{seconds:04.1f}"
        return self.image.relative_to(self.root).as_posix()

    def file(self) -> Path:
        """A file with its pixels."""
        if self.origin is None or self.image.exists():
            return self.image
        if isinstance(self.origin, Path):
            return self.origin
        clip, seconds, scratch_file = self.origin
        if not scratch_file.exists():
            with replacing(scratch_file) as partial:
                partial.write_bytes(jpeg_bytes(clip.frame_at(seconds)))
        return scratch_file

    def add_to_set(self) -> bool:
        """Make sure that `image` exists. Returns whether it had to be made."""
        if (file := self.file()) == self.image:
            return False
        with replacing(self.image) as partial:
            shutil.copyfile(file, partial)
        return True


def jpeg_bytes(pixels: Array) -> bytes:
    """RGB pixels as a JPEG that looks no different."""
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


def find_pictures(names: Sequence[str], out: Path | None, scratch: Path) -> list[Picture]:
    """What some folders, photos and videos hold, with what was saved from them earlier."""
    sources = find_sources(map(_folder_of_config, names))
    if not all(isinstance(source, Path) for source in sources.videos):
        raise UserError("A camera or a stream cannot be labelled. Record it, and name the file.")
    if strays := [path for path in sources.images if not is_image(path)]:
        raise UserError(f"{strays[0]} is not an image or a video. Name the data set's folder.")
    clips = list(_clips(sources))
    if not sources.images and not clips:
        raise UserError(" ".join([*sources.failures, "Name a folder of photos, or a video."]))
    for failure in sources.failures:
        log.warning(f"Skipped: {failure}")

    out = out and absolute(out)
    named = {path: path.parents[len(name.parts) - 1] for path, name in sources.images.items()}
    frame_folders = {clip: out or absolute(clip.path.parent / FRAME_FOLDER) for clip in clips}
    targets = {out} if out else set(frame_folders.values())
    roots = _roots({*named.values(), *targets}) | (_roots({out}) if out else {})

    pictures = {}
    for folder in sorted(filter(Path.is_dir, targets)):
        for image in find_sources([str(folder)]).images:
            pictures[image] = Picture(image, roots[folder])
    photos = [Picture(absolute(path), roots[folder]) for path, folder in named.items()]
    for photo in _copied(photos, out, roots[out]) if out else photos:
        pictures[photo.image] = photo
    for clip, folder in frame_folders.items():
        for seconds, name in clip.moments():
            moment = Moment(clip, seconds, scratch / name)
            pictures[folder / name] = Picture(folder / name, roots[folder], moment)
    return [pictures[image] for image in in_name_order(pictures)]


def _folder_of_config(name: str) -> str:
    return str(Path(name).parent) if yolo_config.accepts(Path(name)) else name


def _clips(sources: Sources) -> Iterator[Clip]:
    for path in sources.videos:
        try:
            yield Clip(Path(str(path)))
        except UserError as error:
            sources.failures.append(str(error))


def _roots(folders: set[Path]) -> dict[Path, Path]:
    """The data set of each folder. A set that lies inside another is part of that."""
    own = {each: root_of(each) if each.is_dir() else absolute(each) for each in folders}
    outermost_first = sorted(set(own.values()), key=lambda root: len(root.parts))
    return {folder: next(filter(own[folder].is_relative_to, outermost_first)) for folder in own}


def _copied(photos: Sequence[Picture], out: Path, out_root: Path) -> Iterator[Picture]:
    """Each photo with a name in `out` that is free, or that its own earlier copy has."""
    outside = {
        photo.image: photo.root for photo in photos if not photo.image.is_relative_to(out_root)
    }
    for root in set(outside.values()):
        if any(
            each.image in outside and not each.problem for each in read_if_labelled(root).records
        ):
            raise UserError(
                f"{root} has labels already. Leave out --out to work on them where they are, or"
                " copy the set with 'yolov3 dataset' and label the copy."
            )
    existing = {folded(path.stem): path for path in out.glob("*") if is_image(path)}
    taken: set[str] = set()
    for photo in photos:
        if photo.image not in outside:
            yield Picture(photo.image, out_root)
            continue
        for copy in numbered(out / photo.image.name):
            stem = folded(copy.stem)
            if stem in existing and filecmp.cmp(existing[stem], photo.image, shallow=False):
                yield Picture(existing[stem], out_root)
                break
            if stem not in existing and stem not in taken:
                taken.add(stem)
                yield Picture(copy, out_root, photo.image)
                break
