"""One model's suggestions for the pictures, and its doubts about their labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yolov3.data.annotations import Annotation
from yolov3.data.class_names import unmatched
from yolov3.data.dataset import Dataset
from yolov3.detections import Detections
from yolov3.evaluation.label_mistakes import Mistake, likely_mistakes, second_opinions
from yolov3.inference.load import load
from yolov3.labelling.guesses import Guess, guess_from, names_for
from yolov3.labelling.pictures import Picture
from yolov3.labelling.threshold import Verdicts, trusted_threshold, verdicts_on
from yolov3.models.trained_on import image_hashes


class Suggester:
    """A model, and what it has found so far. A newer model gets a new one."""

    def __init__(self, model: str | Path) -> None:
        self.model, self.detector = str(model), load(model)
        self._found: dict[Picture, Detections] = {}
        self._verdicts: dict[Picture, Verdicts] = {}
        self._learned: set[Picture] = set()
        self._threshold = self.detector.confidence

    def knows(self, classes: Sequence[str]) -> bool:
        """Whether the model has every one of some classes."""
        return not unmatched(classes, self.detector.classes)

    def has_seen(self, picture: Picture) -> bool:
        return picture in self._found

    def guess(self, picture: Picture, classes: Sequence[str]) -> Guess:
        """The objects of those classes. The network runs only the first time."""
        found, threshold = self._detections(picture), self._threshold
        is_sure = found.scores > threshold
        found = replace(found[is_sure], near_misses=found[~is_sure])
        return guess_from(found, names_for(self.detector.classes, classes), threshold)

    def has_reviewed(self, picture: Picture) -> bool:
        return picture in self._verdicts or picture in self._learned

    def review(
        self, picture: Picture, labels: Sequence[Annotation], classes: Sequence[str]
    ) -> None:
        """Set the threshold by one more checked picture, unless the model was trained on it."""
        if image_hashes([picture.file()])[0] in self.detector.info.trained_on:
            self._learned.add(picture)
            return
        names = names_for(self.detector.classes, classes)
        self._verdicts[picture] = verdicts_on(self._detections(picture), names, labels)
        self._threshold = trusted_threshold(self._verdicts.values(), self.detector.confidence)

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

    def _detections(self, picture: Picture) -> Detections:
        """With the near misses among them."""
        if picture not in self._found:
            found = self.detector.predict(picture.file())
            self._found[picture] = Detections(*found.with_near_misses(), found.classes)
        return self._found[picture]
