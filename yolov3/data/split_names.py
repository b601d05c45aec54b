"""Telling `train`, `val` and `test` from the names of files, folders and keys."""

import re

CVAT_UNSPLIT = "default"
"""What CVAT calls the images that are in no split. The files that we write use it too."""

_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(ing|id|idation|(?<=train)val)?(?![a-z])")
_PADDING = "0123456789_-"


def split_mentioned(name: str) -> str | None:
    """The split that is a word in a name: `instances_train2017`, `valid_labels`."""
    match = _SPLIT_WORD.search(name.lower())
    return match[1] if match else None


def split_of_folder_name(name: str) -> str | None:
    """The split that is a name's only word. "train photos" may well be about trains."""
    return split_mentioned(name) if name.strip(_PADDING).isalpha() else None


def split_of_list_name(name: str) -> str | None:
    """The same for a list or a key, where `trainval` is two splits and so is neither."""
    return None if name.lower().strip(_PADDING) == "trainval" else split_of_folder_name(name)
