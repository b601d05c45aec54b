"""Scores a network that is being trained."""

from collections.abc import Sequence
from contextlib import suppress

from yolov3.data.dataset import Dataset, Sample
from yolov3.evaluation.results import evaluate_samples
from yolov3.evaluation.scores import Scores
from yolov3.inference.detector import Detector
from yolov3.inference.engines.cache import openvino_graph
from yolov3.inference.engines.keras import keras_engine
from yolov3.inference.engines.openvino import openvino_engine
from yolov3.models.formats.keras_graph import from_keras
from yolov3.models.graph import UnsupportedLayer
from yolov3.training.data.cache import ImageCache
from yolov3.training.plan import Plan


class Validator:
    """Scores the current weights of a plan's network on a data set's validation images."""

    def __init__(self, plan: Plan, dataset: Dataset) -> None:
        self._plan = plan
        self.samples = dataset.splits["val"]
        self.objects = int(dataset.box_counts("val").sum())
        self._classes = dataset.classes
        self._images = ImageCache(plan.info.size, exact=True, letterbox=plan.info.letterbox)

    def detector(self) -> Detector:
        """The current weights. On a CPU they run in OpenVINO, which is three times as fast."""
        network, info, on_gpu = self._plan.start.network, self._plan.info, self._plan.cluster.on_gpu
        engine = keras_engine(network, on_gpu)
        if not on_gpu:
            with suppress(UnsupportedLayer):
                engine = openvino_engine(openvino_graph(from_keras(network)), "fp32")
        return Detector(info, engine, info.size, tile=info.tile)

    def score(self, detector: Detector, samples: Sequence[Sample]) -> Scores:
        """The scores on `self.samples`, or on some of them."""
        if detector.tile:  # tiles are cut from the image's own pixels
            return evaluate_samples(detector, samples, self._classes).scores
        # By shape, since only images of one shape share a batch.
        by_shape = sorted(samples, key=lambda sample: sample.size[0] / sample.size[1])
        shrunk = [self._images.resized(sample) for sample in by_shape]
        return evaluate_samples(detector, shrunk, self._classes, self._images.read).scores
