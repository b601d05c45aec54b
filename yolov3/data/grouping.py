"""Sorting items into groups."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """The items that have each key, in their order. Looking up any other key gives no items."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
