"""Turns detections into labels for a person to correct, and ranks the images by uncertainty."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from yolov3.apps.result_writers import Writer
from yolov3.data.class_names import require_shared_class, unmatched
from yolov3.data.editing.base import Label, absolute
from yolov3.data.editing.label_set import LabelSet, root_of
from yolov3.data.formats.writing import LabelFormat
from yolov3.detections import Detections
from yolov3.inference.detector import Detector
from yolov3.labelling.guesses import guess_from, names_for
from yolov3.media.sources import Sources
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, some
from yolov3.support.spreadsheets import spreadsheet

_LISTED = 10


class Prelabeller:
    """Checks, before any image is read, that labels can go where they belong."""

    def __init__(self, sources: Sources, label_format: LabelFormat, detector: Detector) -> None:
        if not sources.images:
            raise UserError("--labels is for images. To label a video's frames: yolov3 label.")
        if sources.videos:
            log.warning(f"Passing over {count(len(sources.videos), 'video')}: labels need images.")
        named = {path: path.parents[len(name.parts) - 1] for path, name in sources.images.items()}
        roots = {folder: root_of(folder, label_format) for folder in set(named.values())}
        classes = detector.reported_classes
        sets = {root: LabelSet(root, label_format, classes) for root in set(roots.values())}
        self._names = {each: _names_in(each, classes) for each in sets.values()}
        self._sets = {image: sets[roots[folder]] for image, folder in named.items()}
        self._threshold = detector.confidence
        self._ranking: list[tuple[str, float, int]] = []
        self._left_out: set[str] = set()
        self._replaced = 0
        checked = {r.image for each in sets.values() for r in each.records if not r.model_labelled}
        self.unlabelled = {
            path: name
            for path, name in sources.images.items()
            if absolute(path) not in checked and self._is_unchecked(path)
        }
        """The images with no label, or with only a model's."""
        if labelled := len(sources.images) - len(self.unlabelled):
            log.info(f"Leaving alone {count(labelled, 'image')} with checked labels.")

    @contextmanager
    def writing(self, ranking_file: Path) -> Iterator[Writer]:
        """Label each result's image, and at the end list the images, the most uncertain first."""
        yield self._label
        for label_set in self._names:
            label_set.editor.finish()
        self._ranking.sort(key=lambda row: -row[1])
        with spreadsheet(ranking_file, ["image", "uncertainty", "boxes"]) as add_row:
            for row in self._ranking:
                add_row(row)
        self._summarise(ranking_file)

    def _is_unchecked(self, image: Path) -> bool:
        stored = self._sets[image].editor.read(image)
        if stored.record:
            return not stored.is_checked
        return not any(image.with_suffix(suffix).exists() for suffix in (".xml", ".txt"))

    def _label(self, result: Detections) -> None:
        if result.truncated:
            raise UserError(
                f"{result.source} fills this export's own NMS, which would cut its label short."
                " Label with the model that it was exported from."
            )
        image = Path(str(result.source))
        if not self._is_unchecked(image):  # someone may be labelling while this runs
            return
        editor, names = self._sets[image].editor, self._names[self._sets[image]]
        self._left_out.update(set(result.labels).difference(names))
        guess = guess_from(result, names, self._threshold)
        labels = list(map(Label, guess.annotations))
        had_label = bool(editor.read(image).record)
        try:
            if labels:
                editor.write(image, result.image_size, labels, by_model=True)
            elif had_label:
                editor.remove(image, by_model=True)
            self._replaced += had_label
        except UserError as error:
            log.warning(str(error))
            labels = []
        self._ranking.append(
            (str(image), round(float(guess.doubts.max(initial=0)), 3), len(labels))
        )

    def _summarise(self, file: Path) -> None:
        if left_out := sorted(self._left_out):
            log.warning(f"Not labelled, since the data set has no such class: {some(left_out, 20)}")
        if self._replaced:
            log.info(f"Replaced a model's unchecked labels for {count(self._replaced, 'image')}.")
        written = sum(boxes > 0 for *_, boxes in self._ranking)
        log.info(
            f"Labelled {count(written, 'image')}, and left {len(self._ranking) - written:,} without"
            " a label. Training leaves these labels out until you check them, as in 'yolov3 label'."
        )
        if self._ranking:
            listed = "".join(f"\n  {image}" for image, *_ in self._ranking[:_LISTED])
            log.info(f"The model is least sure of these, so check them first ({file}):{listed}")


def _names_in(label_set: LabelSet, classes: tuple[str, ...]) -> dict[str, str]:
    """The data set's spelling of each of the model's classes that it has."""
    require_shared_class(label_set.root, label_set.classes, classes)
    if lacking := unmatched(label_set.needed, classes):
        raise UserError(
            f"{label_set.root} has classes that the model would not label: {some(lacking, 20)}."
            " Those objects would train as background. Use a model that has them all, with no"
            " --only, or label a folder outside the set and complete its labels before you add"
            " them."
        )
    return names_for(classes, label_set.classes)
