from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import yolov3
from yolov3.training.options import TrainOptions


def train(
    data: Path | None = None,
    /,
    *,
    options: Annotated[TrainOptions, Parameter(name="*")] = TrainOptions(),
) -> None:
    """Train a detector, and print the path of the best model.

    Args:
        data: A data set's folder, or its label, list or YAML file. Default: the lists that
            voc_annotation.py wrote here.
    """
    print(yolov3.train(data, **vars(options)).best)
