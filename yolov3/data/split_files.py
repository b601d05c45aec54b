"""Keeps a split on disk as VOC id lists, so that no image ever changes sides."""

import hashlib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from yolov3.data.dataset import SPLITS
from yolov3.data.labels import MAX_INDEX_BYTES
from yolov3.data.paths import relative
from yolov3.data.voc import SPLIT_FOLDER, read_ids
from yolov3.files import read_lines, write_text

_BESIDE_LISTS = "2007_splits"
_REMOVED = "removed.txt"


@dataclass(frozen=True)
class SplitFiles:
    """A folder of id lists."""

    folder: Path
    in_data: bool
    """Whether it is the data set's own `ImageSets/Main`, not a folder beside the lists."""

    @classmethod
    def of(cls, root: Path, is_voc: bool, out: Path) -> Self:
        """The data set's own where it can be written to; once beside the lists, always there."""
        mark = hashlib.sha256(os.fsencode(relative(root.resolve(), out))).hexdigest()[:8]
        beside = out / _BESIDE_LISTS / f"{root.resolve().name}-{mark}"
        if is_voc and not beside.exists() and _is_writable(root / SPLIT_FOLDER):
            return cls(root / SPLIT_FOLDER, in_data=True)
        return cls(beside, in_data=False)

    def current(self) -> dict[str, str]:
        """Each listed id's split. For an id in two lists, the one held out wins."""
        return {each: split for split, ids in read_ids(self.folder).items() for each in ids}

    def removed(self) -> dict[str, str]:
        """The split of each id whose picture was deleted, in case it comes back."""
        path = self.folder / _REMOVED
        lines = read_lines(path, MAX_INDEX_BYTES) if path.is_file() else []
        entries = (text.partition(" ") for _, text in lines)
        return {each: split for split, _, each in entries if split in SPLITS}

    def update(self, splits: Mapping[str, str], pictured: Collection[str], with_test: bool) -> bool:
        """Store the ids' splits and drop ids with no picture. Returns whether any changed."""
        before = self.current()
        after = {each: split for each, split in before.items() if each in pictured} | dict(splits)
        if after == before:
            return False
        removed = {e: split for e, split in (self.removed() | before).items() if e not in after}
        if removed or self.removed():
            self._write(_REMOVED, [f"{split} {each}" for each, split in removed.items()])
        # Held-out lists first: stopping halfway must not leave their images free to be trained on.
        for name in ("test", "val", "trainval", "train")[0 if with_test else 1 :]:
            members = ("train", "val") if name == "trainval" else (name,)
            self._write(f"{name}.txt", [each for each, split in after.items() if split in members])
        return True

    def _write(self, name: str, lines: list[str]) -> None:
        write_text(self.folder / name, "".join(f"{line}\n" for line in lines))


def _is_writable(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    # The mode is read too, since root may write anywhere but should not.
    paths = [nearest, *folder.glob("*.txt")]
    return all(os.access(path, os.W_OK) and path.stat().st_mode & 0o222 for path in paths)
