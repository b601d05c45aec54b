from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import yolov3
from yolov3.apps.prune import PruneOptions


def prune(
    model: str | None = None,
    /,
    *,
    data: list[Path] | None = None,
    options: Annotated[PruneOptions, Parameter(name="*")] = PruneOptions(),
) -> int:
    """Remove the channels that a task does not need, and train the smaller model to recover.

    Args:
        model: A model file, a run's folder or a preset. Default: the newest finished run.
        data: The data set that the model was trained on. If there were several, give --data once
            for each. Default: the lists that voc_annotation.py wrote here.
    """
    pruned = yolov3.prune(model, data, **vars(options))
    print(pruned)
    return 1 if pruned.int8_failed else 0
