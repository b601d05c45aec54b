"""Keeps a split on disk as VOC id lists, so that no image ever changes split."""

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from yolov3.data.dataset import SPLITS
from yolov3.data.layout.image_sets import (
    REMOVED_FILE,
    SPLIT_FOLDER,
    ImageIds,
    list_files,
    list_lines,
    other_lists,
)
from yolov3.data.layout.paths import folded, relative
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, some

_BESIDE_LISTS = "2007_splits"


class SplitFiles:
    """A folder of id lists. A line stays as written, unless its image is known to be gone."""

    def __init__(self, root: Path, is_voc: bool, out: Path, ids: Collection[str]) -> None:
        """Open the id lists for the images with `ids` below `root`.

        They are kept in the data set if it is VOC and can be written to. Otherwise they go into
        `out`, beside the training lists, and stay there from then on.
        """
        suffix = hashlib.sha256(os.fsencode(relative(root.resolve(), out))).hexdigest()[:8]
        beside = out / _BESIDE_LISTS / f"{root.resolve().name}-{suffix}"
        self.root = root
        self._own = root / SPLIT_FOLDER if is_voc else None
        self.in_data = is_voc and not beside.exists() and _is_writable(root / SPLIT_FOLDER)
        self.folder = root / SPLIT_FOLDER if self.in_data else beside
        self.files = list_files(self.folder)
        self._ids = ImageIds(ids)
        self._lines = {name: self._read(path) for name, path in self.files.items()}
        # For an id in two lists, the one held out wins.
        self.current = {
            each: name.removesuffix("val") or name
            for name in ("trainval", *SPLITS)
            for _, each in self._lines.get(name, ())
            if each
        }
        path = self.folder / REMOVED_FILE
        entries = (line.partition(" ") for line in (list_lines(path) if path.is_file() else ()))
        self.removed = {each: split for split, _, each in entries if split in SPLITS}
        """The split of each id whose image was deleted, in case it comes back."""

    def require_new(self, unassigned: Collection[str], deleted: ImageIds) -> None:
        """Refuse to assign a split to images that the user may already have listed.

        That is so if a line or a whole list was not understood, and may mean one of them.
        """
        if not self._own or not unassigned:
            return
        for path in other_lists(self._own):
            if any(e in unassigned for _, e in self._read(path)):
                raise UserError(
                    f"{path} lists images that are in no split. Rename it train.txt, val.txt or"
                    " test.txt, or move it away to have them assigned anew."
                )
        names = {_words(each.rpartition("/")[2]) for each in unassigned}
        for path in list_files(self._own).values():
            lines = self._read(path)
            unknown = [line for line, each in lines if not each and not deleted.find(line)]
            for line in unknown:
                words = _words(line)
                if len(unknown) == len(lines) or any(name in words for name in names):
                    raise UserError(
                        f"{path} lists '{line}', which fits no image, and no split lists"
                        f" {some(unassigned, 3)}. Write each line as an image's name without its"
                        " ending, in UTF-8, or remove it."
                    )

    def changes(
        self, splits: Mapping[str, str], deleted: ImageIds, with_test: bool
    ) -> dict[Path, str]:
        """The new text of each list that must change.

        `splits` gives each id's split, and `deleted` the ids to remove. `with_test` asks for a
        `test.txt` even if it is empty.
        """
        moved = {each: split for each, split in splits.items() if self.current.get(each) != split}
        after, removed = self.current | moved, dict(self.removed)
        texts, unknown = {}, dict[str, None]()
        for name in ("trainval", *SPLITS):
            members = ("train", "val") if name == "trainval" else (name,)
            kept = []
            for line, each in self._lines.get(name, ()):
                gone = not each and (deleted.find(line) if self.in_data else line)
                if gone:
                    removed[gone] = name.removesuffix("val") or name
                elif not each or each not in moved or moved[each] in members:
                    kept.append((line, each))
            unknown |= dict.fromkeys(line for line, each in kept if not each)
            listed = {each for _, each in kept}
            due = moved if self._lines.get(name) else after
            added = [each for each in due if after[each] in members and each not in listed]
            is_missing = name not in self.files and (with_test or name != "test")
            if is_missing or added or len(kept) < len(self._lines.get(name, ())):
                path = self.files.get(name, self.folder / f"{name}.txt")
                texts[path] = [line for line, _ in kept] + added
        if unknown:
            log.warning(
                f"Kept {count(len(unknown), 'line')} in {self.folder} that no image fits:"
                f" {some(unknown, 3)}"
            )
        removed = {each: split for each, split in removed.items() if each not in after}
        if removed != self.removed:
            texts[self.folder / REMOVED_FILE] = [f"{split} {e}" for e, split in removed.items()]
        elif not moved:
            return {}
        return {path: "".join(f"{line}\n" for line in lines) for path, lines in texts.items()}

    def _read(self, path: Path) -> list[tuple[str, str | None]]:
        return [(line, self._ids.find(line)) for line in list_lines(path)]


def _words(text: str) -> str:
    """The words and numbers of a name, which survive a spreadsheet or a wrong encoding."""
    return f" {' '.join(re.findall(r'[a-z]+|[1-9][0-9]*|0(?![0-9])', folded(text)))} "


def _is_writable(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    # The mode is read too, since root may write anywhere but should not.
    paths = [nearest, *folder.glob("*.txt")]
    return all(os.access(path, os.W_OK) and path.stat().st_mode & 0o222 for path in paths)
