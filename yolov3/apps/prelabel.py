"""Turns detections into labels for a person to correct, and ranks the images by uncertainty."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from utils.boxes import area
from utils.nms import nms
from yolov3.apps.result_writers import Writer, spreadsheet
from yolov3.data.annotations import Annotation
from yolov3.data.class_names import require_shared_class, unmatched
from yolov3.data.formats.prelabel_writer import PrelabelWriter, root_of
from yolov3.data.formats.writing import LabelFormat
from yolov3.detections import Detections
from yolov3.inference.detector import Detector
from yolov3.media.sources import Sources
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, some

_LISTED = 10
# A model may give one box two classes, but a label has one.
_SAME_BOX_IOU = 0.9


class Prelabeller:
    """Checks, before any image is read, that labels can go where they belong."""

    def __init__(self, sources: Sources, label_format: LabelFormat, detector: Detector) -> None:
        if not sources.images:
            raise UserError("--labels is for images. Save a video's frames as images first.")
        if sources.videos:
            log.warning(f"Passing over {count(len(sources.videos), 'video')}: labels need images.")
        named = {path: path.parents[len(name.parts) - 1] for path, name in sources.images.items()}
        roots = {folder: root_of(folder, label_format) for folder in set(named.values())}
        classes = detector.reported_classes
        writers = {
            root: PrelabelWriter(root, label_format, classes) for root in set(roots.values())
        }
        self._names = {writer: _names_in(writer, classes) for writer in writers.values()}
        self._writers = {image: writers[roots[folder]] for image, folder in named.items()}
        self._threshold = detector.confidence
        self._ranking: list[tuple[str, float, int]] = []
        self._left_out: set[str] = set()
        self.unlabelled = {
            path: name
            for path, name in sources.images.items()
            if self._writers[path].lacks_label(path)
        }
        if labelled := len(sources.images) - len(self.unlabelled):
            log.info(f"Leaving alone {count(labelled, 'image')} with labels already.")

    @contextmanager
    def writing(self, ranking_file: Path) -> Iterator[Writer]:
        """Label each result's image, and at the end list the images, the most uncertain first."""
        yield self._label
        for writer in self._names:
            writer.finish()
        self._ranking.sort(key=lambda row: -row[1])
        with spreadsheet(ranking_file, ["image", "uncertainty", "boxes"]) as add_row:
            for row in self._ranking:
                add_row(row)
        _summarise(self._ranking, sorted(self._left_out), ranking_file)

    def _label(self, result: Detections) -> None:
        if result.truncated:
            raise UserError(
                f"{result.source} fills this export's own NMS, which would cut its label short."
                " Label with the model that it was exported from."
            )
        writer = self._writers[image := Path(str(result.source))]
        names = self._names[writer]
        self._left_out.update(set(result.labels).difference(names))
        found, near_misses = (
            each[np.isin(each.labels, list(names))]
            for each in (result, result.near_misses or result[:0])
        )
        # 1 if some score lies on the threshold, falling to 0 as all of them near 0 or 1.
        scores = np.append(found.scores, near_misses.scores)
        uncertainty = np.interp(scores, [0, self._threshold, 1], [0, 1, 0]).max(initial=0)

        found = found[
            nms(found.boxes, found.scores, 0 * found.class_ids, _SAME_BOX_IOU, len(found))
        ]
        annotations = [
            Annotation(names[label], tuple(box.tolist()))
            for label, box in zip(found.labels, found.boxes.round(), strict=True)
            if area(box) > 0
        ]
        written = annotations and writer.add(image, result.image_size, annotations)
        self._ranking.append(
            (str(image), round(float(uncertainty), 3), len(annotations) if written else 0)
        )


def _names_in(writer: PrelabelWriter, classes: tuple[str, ...]) -> dict[str, str]:
    """The data set's spelling of each of the model's classes that it has."""
    matches = require_shared_class(writer.root, writer.classes, classes).tolist()
    if lacking := unmatched(writer.needed, classes):
        raise UserError(
            f"{writer.root} has classes that the model would not label: {some(lacking, 20)}. Those"
            " objects would train as background. Use a model that has them all, with no --only, or"
            " label a folder outside the set and complete its labels before you add them."
        )
    return {
        name: writer.classes[index]
        for name, index in zip(classes, matches, strict=True)
        if index >= 0
    }


def _summarise(ranking: list[tuple[str, float, int]], left_out: list[str], file: Path) -> None:
    if left_out:
        log.warning(f"Not labelled, since the data set has no such class: {some(left_out, 20)}")
    written = sum(boxes > 0 for *_, boxes in ranking)
    log.info(
        f"Labelled {count(written, 'image')}, and left {len(ranking) - written:,} without a"
        " label. These labels stay out of validation and test until you edit or verify them."
    )
    if ranking:
        listed = "".join(f"\n  {image}" for image, *_ in ranking[:_LISTED])
        log.info(f"The model is least sure of these, so check them first ({file}):{listed}")
