"""Names the classes that have too few boxes, and those that may be typing mistakes."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches

import numpy as np

from yolov3.data.class_names import plain_name
from yolov3.data.dataset import UNSPLIT, Dataset
from yolov3.support.messages import count, some

_ENOUGH = {"train": 10, UNSPLIT: 10, "val": 5, "test": 5}
_TIMES_COMMONER, _LIKENESS = 5, 0.66


def class_notes(dataset: Dataset) -> Iterator[str]:
    """Yield a sentence for each finding: too few boxes, no boxes, or a name like a commoner one."""
    counts = {split: dataset.box_counts(split) for split in dataset.splits}
    totals = dict(zip(dataset.classes, np.sum([*counts.values()], axis=0).tolist(), strict=True))
    for split, boxes in counts.items():
        pairs = zip(dataset.classes, boxes.tolist(), strict=True)
        if few := [f"{name} ({n})" for name, n in pairs if n < _ENOUGH[split] and totals[name]]:
            purpose = "score" if split in ("val", "test") else "learn"
            where = "" if split == UNSPLIT else f" in {split}"
            yield f"Too few boxes{where} to {purpose} (under {_ENOUGH[split]}): {some(few, 20)}"
    if unused := [name for name, total in totals.items() if not total]:
        yield f"These classes have no boxes: {some(unused, 20)}"
    plain = {name: plain_name(name) for name in totals}
    for name, total in totals.items():
        if not 0 < total < _ENOUGH["train"]:
            continue
        # Names that differ only in a number, such as type1 and type2, are meant.
        letters = re.sub(r"\d+", "#", plain[name])
        commoner = {
            plain[other]: other
            for other in totals
            if totals[other] >= _TIMES_COMMONER * total
            and (re.sub(r"\d+", "#", plain[other]) != letters or plain[other] == plain[name])
        }
        close = get_close_matches(plain[name], commoner, 3, _LIKENESS)
        if near := [each for each in close if _is_slip(plain[name], each)]:
            meant = commoner[near[0]]
            yield (
                f"Is '{name}' ({count(total, 'box')}) meant to be '{meant}' ({totals[meant]:,})? If"
                " so, correct its labels, or merge the two with 'yolov3 dataset --rename'."
            )


def _is_slip(typed: str, meant: str) -> bool:
    """Whether letters are swapped, or one is added, lost or changed. A long name may have more."""
    if sorted(typed) == sorted(meant):
        return True
    shared = sum(block.size for block in SequenceMatcher(None, typed, meant).get_matching_blocks())
    return max(len(typed), len(meant)) - shared <= 1 + len(meant) // 8
