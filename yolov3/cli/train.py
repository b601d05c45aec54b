from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import yolov3
from yolov3.apps.prune import conclude, is_unconcluded
from yolov3.training.options import TrainOptions


def train(
    *data: Path,
    options: Annotated[TrainOptions, Parameter(name="*")] = TrainOptions(),
) -> None:
    """Train a detector, and print the path of the best model.

    Args:
        data: A data set's folder, or its label, list or YAML file. If you name several, their
            classes are matched by name. Default: the lists that voc_annotation.py wrote here.
    """
    run = yolov3.train(data, **vars(options))
    print(conclude(run, data) if is_unconcluded(run) else run.best)
