"""Recognises `train`, `val` and `test` in the names of files, folders and keys."""

import re

CVAT_UNSPLIT = "default"
"""What CVAT calls the images that are in no split. The files that we write use it too."""

_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(ing|id|idation|(?<=train)val)?(?![a-z])")
_PADDING = "0123456789_-"


def split_mentioned(name: str) -> str | None:
    """The split that is one of a name's words, as in `instances_train2017` or `valid_labels`."""
    match = _SPLIT_WORD.search(name.lower())
    return match[1] if match else None


def split_of_folder_name(name: str) -> str | None:
    """The split that is a name's only word. A folder `train photos` may well be about trains."""
    return split_mentioned(name) if name.strip(_PADDING).isalpha() else None


def split_of_list_name(name: str) -> str | None:
    """The split that a list or a key is named for. `trainval` is two splits, so it gives None."""
    return None if name.lower().strip(_PADDING) == "trainval" else split_of_folder_name(name)
