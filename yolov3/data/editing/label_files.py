"""Where each image's label file lies, or would, in the formats that have one file an image."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from yolov3.data.annotations import ImageRecord
from yolov3.data.editing.base import ImageKeys, absolute
from yolov3.data.layout.paths import PathFinder, folded
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError

IMAGE_FOLDERS = ("images", "jpegimages")


class LabelFiles:
    """The part of an editor that VOC and YOLO text share."""

    SUFFIX: str

    def __init__(self, root: Path, records: Sequence[ImageRecord]) -> None:
        self.root, self._key, self._finder = root, ImageKeys(), PathFinder()
        own = [each for each in records if each.source.suffix.lower() == self.SUFFIX]
        self._files = {self._key(each.image): each.source for each in own}
        self._folders = {
            self._key(each.image).parent: each.source.parent for each in own if not each.problem
        }
        self._stems: dict[Path, Counter[str]] = {}

    def existing_file(self, image: Path) -> Path | None:
        """The image's label file, which another program may have written just now."""
        places = self._usual_file(image), image.with_suffix(self.SUFFIX)
        return next(filter(None, map(self._finder.existing, places)), None)

    def file_to_write(self, image: Path) -> Path:
        """The image's label file, or the place for its first."""
        if self._key(image) not in self._files and self._has_namesake(image):
            raise UserError(f"{image} gets no label: another image has that name. Rename one.")
        return self.existing_file(image) or self._usual_file(image)

    def remove(self, image: Path, by_model: bool) -> None:
        if file := self.existing_file(image):
            file.unlink()

    def finish(self) -> None:
        """Nothing waits in these formats."""

    def _usual_file(self, image: Path) -> Path:
        key, name = self._key(image), image.stem + self.SUFFIX
        if key in self._files:
            return self._files[key]
        if key.parent in self._folders:
            return self._folders[key.parent] / name
        folder = absolute(image.parent)
        parts = list(folder.relative_to(self.root).parts)
        for index in reversed(range(len(parts))):
            if parts[index].lower() in IMAGE_FOLDERS:
                for_voc = "Annotations" if parts[index] == "JPEGImages" else "annotations"
                parts[index] = for_voc if self.SUFFIX == ".xml" else "labels"
                above = self.root.joinpath(*parts[: index + 1])
                return (self._finder.existing(above) or above).joinpath(*parts[index + 1 :], name)
        return folder / name

    def _has_namesake(self, image: Path) -> bool:
        if (folder := image.parent) not in self._stems:
            images = (p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES)
            self._stems[folder] = Counter(folded(path.stem) for path in images)
        return self._stems[folder][folded(image.stem)] > 1
