"""The `--json FILE|-` option."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from yolov3.support.errors import UserError

JsonTarget = Annotated[str | None, Parameter(name="--json", allow_leading_hyphen=True)]
STANDARD_OUTPUT = "-"


def json_file(target: str | None, *own_starts: bytes) -> Path | None:
    """The file named, if any. To catch `--json a.jpg`, it must be new or an earlier result."""
    if not target or target == STANDARD_OUTPUT:
        return None
    if (path := Path(target)).is_file():
        with path.open("rb") as file:
            if (start := file.read(64)) and not start.startswith(own_starts):
                raise UserError(f"{path} exists and is not an earlier result. Give another name.")
    return path
