from pathlib import Path

from yolov3.apps.contact_sheet import contact_sheet
from yolov3.apps.label_review import review_labels
from yolov3.data.checks.summary import describe, with_pixel_checks
from yolov3.data.load import read_dataset
from yolov3.data.validation import require_usable, why_unusable
from yolov3.inference.load import load
from yolov3.support.errors import UserError
from yolov3.support.files import SHIPPED, write_text
from yolov3.support.messages import count, log
from yolov3.support.name_files import read_anchors
from yolov3.support.options import parse_size
from yolov3.support.outputs import own_file, results_folder

_STANDARD_ANCHORS = {
    "yolov3": SHIPPED / "yolo_anchors.txt",
    "yolov3-tiny": SHIPPED / "tiny_yolo_anchors.txt",
}


def check(
    data: Path,
    /,
    *,
    size: str = "416",
    classes: Path | None = None,
    anchors: Path | None = None,
    quick: bool = False,
    model: str | None = None,
    out: Path | None = None,
) -> None:
    """Describe a data set and list its faults.

    The command ends with an error if training would refuse the set.

    Args:
        data: A data set's folder, or its list, JSON, CSV, XML or YAML file.
        size: The network's input size, as 416 or 640x384. Boxes are measured at this size.
        classes: A file with one class name a line. It picks classes by name, or names
            numbered ones.
        anchors: A file of anchors to compare with the boxes. Default: the standard anchors.
        quick: Do not decode the images. This skips the search for duplicates and the contact
            sheet.
        model: A model that was trained on these classes. It looks for labels that are
            missing, have the wrong class or fit badly, and lists them in a CSV file and a page.
        out: The folder for the report and the contact sheet. Default: a new one in checks/.
    """
    input_size = parse_size(size)
    anchor_files = {str(anchors): anchors} if anchors else _STANDARD_ANCHORS
    anchor_sets = {name: read_anchors(path) for name, path in anchor_files.items()}
    detector = load(model) if model else None
    dataset = read_dataset(data, classes)
    if not dataset.samples and not dataset.problems:
        require_usable(dataset)  # which says why there is nothing to describe
    if not quick:
        dataset = with_pixel_checks(dataset)

    problems = "\n  ".join([count(len(dataset.problems), "unusable image"), *dataset.problems])
    report = "\n\n".join([*describe(dataset, input_size, anchor_sets), *dataset.notes, problems])
    print(report)
    if out or detector or not quick:
        folder = results_folder(out, Path("checks"))
        with own_file(folder / "check.txt") as path:
            write_text(path, report + "\n")
        if samples := next(filter(None, dataset.splits.values()), None):
            with own_file(folder / "contact-sheet.jpg") as path:
                contact_sheet(samples, dataset.classes).save(path, quality=90)
        if detector and not why_unusable(dataset):
            print(f"\n{review_labels(dataset, detector, folder)}")
        log.info(f"The report and a contact sheet are in {folder}.")
    if reason := why_unusable(dataset):
        raise UserError(reason)
