"""YOLOv3 for TensorFlow 2 and Keras 3.

detector = yolov3.load("yolov3-tiny")
found = detector.predict("street.jpg")
run = yolov3.train("my-data/", model="yolov3-tiny", minutes=10)
yolov3.evaluate(run.best, "my-data/", split="test").ap50
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from yolov3.apps.prune import prune
    from yolov3.counting.counter import ObjectCounter
    from yolov3.counting.tracker import Tracker
    from yolov3.data.dataset import Dataset
    from yolov3.data.load import load_dataset
    from yolov3.detections import Detections
    from yolov3.evaluation.compare import Comparison, compare
    from yolov3.evaluation.evaluate import evaluate
    from yolov3.evaluation.scores import Scores
    from yolov3.exporting.export import export
    from yolov3.inference.detector import Detector
    from yolov3.inference.load import load
    from yolov3.media.video_writer import VideoWriter
    from yolov3.models.runs import Run
    from yolov3.support.errors import UserError
    from yolov3.training.callbacks.callback import Callback, TrainingState
    from yolov3.training.recipe import Recipe
    from yolov3.training.train import train

__version__ = "0.6.0"
__all__ = [
    "Callback",
    "Comparison",
    "Dataset",
    "Detections",
    "Detector",
    "ObjectCounter",
    "Recipe",
    "Run",
    "Scores",
    "Tracker",
    "TrainingState",
    "UserError",
    "VideoWriter",
    "compare",
    "evaluate",
    "export",
    "load",
    "load_dataset",
    "prune",
    "train",
]
# Each loads on first use, so that a command does not wait for the others' libraries.
_MODULES = {
    "prune": "apps.prune",
    "Dataset": "data.dataset",
    "load_dataset": "data.load",
    "Comparison": "evaluation.compare",
    "compare": "evaluation.compare",
    "evaluate": "evaluation.evaluate",
    "Scores": "evaluation.scores",
    "export": "exporting.export",
    "ObjectCounter": "counting.counter",
    "Tracker": "counting.tracker",
    "Detector": "inference.detector",
    "load": "inference.load",
    "Detections": "detections",
    "VideoWriter": "media.video_writer",
    "Run": "models.runs",
    "UserError": "support.errors",
    "Callback": "training.callbacks.callback",
    "TrainingState": "training.callbacks.callback",
    "Recipe": "training.recipe",
    "train": "training.train",
}

if not TYPE_CHECKING:  # or a type checker would take any mistyped name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
