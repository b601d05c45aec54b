"""Scores a network that is being trained."""

from collections.abc import Sequence

from yolov3.data.dataset import Dataset, Sample
from yolov3.evaluation.results import evaluate_samples
from yolov3.evaluation.scores import Scores
from yolov3.inference.detector import Detector
from yolov3.inference.engines.keras import keras_engine
from yolov3.training.data.cache import ImageCache
from yolov3.training.plan import Plan


class Validator:
    """Scores the current weights of a plan's network on a data set's validation images."""

    def __init__(self, plan: Plan, dataset: Dataset) -> None:
        info, engine = plan.info, keras_engine(plan.start.network, plan.cluster.on_gpu)
        self.samples = dataset.splits["val"]
        self.objects = int(dataset.box_counts("val").sum())
        self._classes = dataset.classes
        self._detector = Detector(info, engine, info.size, tile=info.tile)
        self._images = ImageCache(info.size, exact=True, letterbox=info.letterbox)

    def score(self, samples: Sequence[Sample]) -> Scores:
        """The scores on `self.samples`, or on some of them."""
        if self._detector.tile:  # tiles are cut from the image's own pixels
            return evaluate_samples(self._detector, samples, self._classes).scores
        # By shape, since only images of one shape share a batch.
        by_shape = sorted(samples, key=lambda sample: sample.size[0] / sample.size[1])
        shrunk = [self._images.resized(sample) for sample in by_shape]
        return evaluate_samples(self._detector, shrunk, self._classes, self._images.read).scores
