"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def spreadsheet(path: Path, header: Sequence[str]) -> Iterator[Callable[[Sequence[Any]], None]]:
    """A function that adds a row to a CSV file. Text is escaped so that it is never a formula."""

    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_formula else cell

    # Excel takes a file without a byte order mark to be in the local code page.
    with path.open("w", 1, newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(header)
        yield lambda row: writer.writerow(map(as_text, row))
