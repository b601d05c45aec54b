from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from yolov3.apps.dataset import DatasetOptions, make_dataset


def dataset(*data: Path, options: Annotated[DatasetOptions, Parameter(name="*")]) -> None:
    """Convert a data set to another format, merge several, or rename and drop classes.

    The result is a new data set. The sources are not changed.

    Args:
        data: Each data set's folder, or its label, list or YAML file.
    """
    print(make_dataset(data, options).count_table(), options.out, sep="\n")
