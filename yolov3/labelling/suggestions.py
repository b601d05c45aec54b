"""One model's suggestions for the pictures, and its doubts about their labels."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from yolov3.data.class_names import unmatched
from yolov3.data.dataset import Dataset
from yolov3.detections import Detections
from yolov3.evaluation.label_mistakes import Mistake, likely_mistakes, second_opinions
from yolov3.inference.load import load
from yolov3.labelling.guesses import Guess, guess_from, names_for
from yolov3.labelling.pictures import Picture


class Suggester:
    """A model, and what it has found so far. A newer model gets a new one."""

    def __init__(self, model: str | Path) -> None:
        self.model, self.detector = str(model), load(model)
        self._found: dict[Picture, Detections] = {}

    def knows(self, classes: Sequence[str]) -> bool:
        """Whether the model has every one of some classes."""
        return not unmatched(classes, self.detector.classes)

    def has_seen(self, picture: Picture) -> bool:
        return picture in self._found

    def guess(self, picture: Picture, classes: Sequence[str]) -> Guess:
        """The objects of those classes. The network runs only the first time."""
        if picture not in self._found:
            self._found[picture] = self.detector.predict(picture.file()).without_image()
        names = names_for(self.detector.classes, classes)
        return guess_from(self._found[picture], names, self.detector.confidence)

    def mistakes(self, dataset: Dataset) -> dict[Path, list[Mistake]]:
        """What `check --model` lists, by image. The image with the likeliest comes first."""
        known = set(names_for(self.detector.classes, dataset.classes).values())
        samples = list({sample.image: sample for sample in dataset.samples}.values())
        by_image = defaultdict(list)
        if samples and known:
            results = second_opinions(self.detector, samples, dataset.classes)
            for each in likely_mistakes(results.samples, results.found):
                class_id = (
                    each.class_id if each.label is None else each.sample.class_ids[each.label]
                )
                if dataset.classes[class_id] in known:
                    by_image[each.sample.image].append(each)
        return by_image
