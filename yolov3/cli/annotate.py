from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from yolov3.data.splits.annotate import AnnotateOptions, split_and_list


def annotate(
    data: Path = Path("VOCdevkit"),
    /,
    *,
    options: Annotated[AnnotateOptions, Parameter(name="*")] = AnnotateOptions(),
) -> None:
    """Split a labelled data set and write the lists that training reads.

    Run it again after you add images or change labels. No image ever changes its split.

    Args:
        data: A data set's folder, or its label, list or YAML file.
    """
    print(split_and_list(data, options).count_table())
