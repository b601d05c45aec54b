"""Messages and progress bars, on standard error.

`logging.getLogger("yolov3").setLevel(logging.WARNING)` silences all but the warnings.
"""

import difflib
import logging
import sys
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from tqdm import tqdm

log = logging.getLogger("yolov3")


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a closed terminal or pipe must not keep work from being saved
            tqdm.write(self.format(record), file=sys.stderr)


log.addHandler(_AboveProgressBars())
log.setLevel(log.level or logging.INFO)  # this module loads late, maybe after a user has set one
log.propagate = False


def progress(items: Iterable[Any] | None, title: str, unit: str, **settings: Any) -> "tqdm[Any]":
    """A bar with the time left, on a terminal only. Quick jobs show none."""
    hidden = None if log.isEnabledFor(logging.INFO) else True
    return tqdm(
        items,
        title,
        unit=unit,
        leave=False,
        delay=1,
        dynamic_ncols=True,
        disable=hidden,
        **settings,
    )


def duration(seconds: float) -> str:
    """`40 s`, `12 min`, `3.5 h`."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    """`1 box`, `2 boxes`."""
    ending = "" if number == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{number:,} {noun}{ending}"


def tally(counts: Counter[str]) -> str:
    """`3 car, 1 dog`."""
    return ", ".join(f"{times:,} {name}" for name, times in counts.most_common())


def some(items: Collection[object], limit: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    shown = separator.join(str(item) for item in islice(items, limit))
    return shown if len(items) <= limit else f"{shown}{separator}and {len(items) - limit:,} more"


def suggestion(mistyped: str, known: Collection[str]) -> str:
    """A sentence with the nearest known name, or with all of them."""
    near = difflib.get_close_matches(mistyped, known, 1)
    return f"Did you mean '{near[0]}'?" if near else f"It takes {', '.join(known)}."


def table(rows: Iterable[Iterable[object]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in cells
    )
