"""Reads a data set's split from the `2007_*.txt` lists that are already in a folder."""

from collections.abc import Collection, Mapping
from pathlib import Path, PureWindowsPath

from yolov3.data.formats.list_record import LIST_FILES
from yolov3.data.formats.lists import listed_images
from yolov3.data.layout.class_files import RECORD_FILE
from yolov3.data.layout.image_sets import ImageIds, image_id
from yolov3.data.layout.paths import PathFinder, folded
from yolov3.support.errors import UserError


class EarlierLists:
    """The lists that are in a folder before new ones are written."""

    def __init__(self, folder: Path, images: Collection[Path]) -> None:
        self.are_ours = (folder / RECORD_FILE).exists()
        self.splits: dict[Path, str] = {}
        """The split of each listed image. For an image in two lists, the held-out one wins."""
        self._folder = folder
        self._unmatched: list[tuple[Path, str]] = []
        files = {split: folder / name for split, name in LIST_FILES.items()}
        files = {split: path for split, path in files.items() if path.is_file()}
        finder, known = PathFinder(), {image.resolve(): image for image in images if files}
        by_name = {folded(f"{real.parent.name}/{real.name}"): i for real, i in known.items()}
        for split, path in files.items():
            for written in listed_images(path):
                found = finder.find(written, [folder])
                image = known.get(found.resolve()) if found else None
                if not found and not self.are_ours and len(by_name) == len(known):
                    # Written on another machine, where the set lay elsewhere.
                    image = by_name.get(folded("/".join(PureWindowsPath(written).parts[-2:])))
                if image:
                    self.splits[image] = split
                else:
                    self._unmatched.append((path, written))

    def require_replaceable(self, splits: Mapping[Path, str | None]) -> None:
        """Refuse to replace another set's lists, or the user's lists if the new split differs."""
        moved = [image for image, split in self.splits.items() if splits[image] != split]
        if self._unmatched and not self.splits:
            cause = f"{self._unmatched[0][0]} lists the images of another data set"
        elif self.are_ours:
            return
        elif self._unmatched:
            path, written = self._unmatched[0]
            cause = f"{path} lists {written}, which is not among the labelled images"
        elif moved:
            path = self._folder / LIST_FILES[self.splits[moved[0]]]
            cause = f"{path} lists {moved[0]}, which the data set puts in {splits[moved[0]]}"
        else:
            return
        raise UserError(f"{cause}. Give --out DIR to keep both, or --force to replace it.")

    def deleted_ids(self, root: Path) -> ImageIds:
        """The ids of images below `root` that our earlier lists name, and that are now gone."""
        root = root.resolve()
        paths = (self._folder.resolve() / each for _, each in self._unmatched if self.are_ours)
        # Lists hold real paths, and `JPEGImages` may be a link.
        image_roots = [root, (root / "JPEGImages").resolve()]
        return ImageIds(
            image_id(path, each)
            for path in map(Path.resolve, paths)
            for each in image_roots
            if path.is_relative_to(each)
        )
