"""Parsing the JSON of any label format."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from yolov3.support.errors import UserError
from yolov3.support.files import read_bytes


def read_json(file: Path, limit: int, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """A file's content. `hook` replaces each object as soon as it is parsed."""
    try:
        return json.loads(read_bytes(file, limit), object_hook=hook)
    except json.JSONDecodeError as error:
        raise UserError(f"{file}, line {error.lineno}: malformed JSON ({error.msg}).") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not JSON in UTF-8 ({error}).") from error
