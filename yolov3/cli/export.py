from typing import Annotated

from cyclopts import Parameter

import yolov3
from yolov3.exporting.export import ExportOptions


def export(
    model: str | None = None, /, *, options: Annotated[ExportOptions, Parameter(name="*")]
) -> None:
    """Write a model for another runtime, run it there, and keep it only if it matches.

    Args:
        model: A preset, a model file or Darknet weights. Default: the newest finished run.
    """
    result = yolov3.export(model, **vars(options))
    print(result, *result.files, sep="\n")
