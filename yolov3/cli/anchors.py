from pathlib import Path

from utils.kmeans import fit_anchors
from yolov3.data.checks.anchor_fit import box_sides, coverage
from yolov3.data.load import load_dataset
from yolov3.support.errors import UserError
from yolov3.support.files import write_text
from yolov3.support.messages import log
from yolov3.support.name_files import format_anchors
from yolov3.support.options import parse_size, require_between


def anchors(
    data: Path,
    /,
    *,
    count: int = 9,
    size: str = "416",
    seed: int = 0,
    classes: Path | None = None,
    out: Path | None = None,
) -> None:
    """Fit anchors to the training boxes, for train.py --anchors.

    Args:
        data: A data set's folder, or its label, list or YAML file.
        count: How many anchors to fit: 9 for YOLOv3, 6 for YOLOv3-tiny.
        size: The network's input size, as 416 or 640x384.
        seed: The random seed for k-means.
        classes: A file with one class name a line. It picks classes by name, or names
            numbered ones.
        out: A new file to save the anchors in. They are printed either way.
    """
    require_between("count", count, 1, 30)
    require_between("seed", seed, 0)
    input_size = parse_size(size)
    if out and out.exists():
        raise UserError(f"{out} exists, and an old model may need it. Give --out a new name.")
    boxes = box_sides(load_dataset(data, classes, lambda names: names[:1]).samples, input_size)
    fitted = fit_anchors(boxes, count, seed)
    log.info(f"{coverage(boxes, fitted)[1]}.")
    print(format_anchors(fitted))
    if out:
        write_text(out, format_anchors(fitted) + "\n")
