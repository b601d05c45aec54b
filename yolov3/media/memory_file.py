"""Lets the image reader take encoded bytes as it takes a file."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias


@dataclass(frozen=True)
class MemoryFile:
    """A file's content, with the methods of `Path` that reading needs."""

    content: bytes

    def open(self, _mode: str) -> io.BytesIO:
        return io.BytesIO(self.content)

    def read_bytes(self) -> bytes:
        return self.content

    def __str__(self) -> str:
        return f"The encoded image of {len(self.content):,} bytes"


ImageFile: TypeAlias = Path | MemoryFile
