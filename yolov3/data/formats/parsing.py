"""What the readers share: JSON, XML and numbers, with errors that name the file and the line."""

import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lxml import etree

from yolov3.data.annotations import location
from yolov3.data.formats import shapes
from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE, read_bytes
from yolov3.support.name_files import MAX_CLASSES


def start_of(path: Path, suffix: str | None = None) -> bytes:
    """A file's first megabyte, or nothing if it cannot be read or lacks the given ending.

    Zero bytes are removed, so that the words of a UTF-16 file can be found too.
    """
    if suffix and path.suffix.lower() != suffix:
        return b""
    with suppress(OSError), path.open("rb") as file:
        return file.read(MEGABYTE).replace(b"\0", b"")
    return b""


def mentions(path: Path, *words: bytes) -> bool:
    """Whether any of the words is in a file's first megabyte."""
    start = start_of(path)
    return any(word in start for word in words)


def start_of_json_object(path: Path) -> bytes:
    """The start of a JSON file that holds an object. It is empty for a list, or any other file."""
    start = start_of(path, ".json")
    return b"" if is_json_list(start) else start


def is_json_list(start: bytes) -> bool:
    return bool(re.match(rb"[^{]*\[", start))


def read_json(file: Path, limit: int, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """Parse a JSON file of at most `limit` bytes. `hook` replaces each object as it is parsed."""
    try:
        return json.loads(read_bytes(file, limit), object_hook=hook)
    except json.JSONDecodeError as error:
        raise UserError(f"{file}, line {error.lineno}: malformed JSON ({error.msg}).") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not JSON in UTF-8 ({error}).") from error


def malformed_xml(file: Path, error: etree.XMLSyntaxError) -> UserError:
    return UserError(f"{location(file, error.lineno)}: malformed XML ({error.msg}).")


def refuse_entities(root: "etree._Element", file: Path) -> None:
    """Refuse XML that declares entities, which can expand without bound or read other files."""
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise UserError(f"{file} declares XML entities, which no label file needs. It is refused.")


def is_true(flag: str | None) -> bool:
    """Whether a flag such as `difficult` is set."""
    return (flag or "").strip().lower() in ("1", "1.0", "true")


def parse_number(text: str | None, what: str, source: Path, line: int | None) -> float:
    """Parse a finite number. `what` is its name in the error message."""
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    found = f"'{text[:40]}', not a number" if text and text.strip() else "missing"
    raise UserError(f"{location(source, line)}: {what} is {found}.")


def parse_coordinates(texts: Sequence[str], source: Path, line: int) -> list[float]:
    """Parse finite numbers all at once, which is several times as fast as one by one."""
    try:
        return shapes.numbers(texts)
    except ValueError:
        return [parse_number(text, "a coordinate", source, line) for text in texts]


def parse_class_id(text: str, source: Path, line: int) -> str:
    """Parse a class id into plain digits, which stand for its name until a class list gives one."""
    number = parse_number(text, "the class id", source, line)
    if number % 1 or not 0 <= number < MAX_CLASSES:
        raise UserError(
            f"{location(source, line)}: class id {text} is out of range: ids are whole numbers"
            f" from 0 to {MAX_CLASSES - 1}."
        )
    return str(int(number))
