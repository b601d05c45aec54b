"""Keeps a limit on the number of boxes from cutting a result in silence, or a label at all."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from utils.boxes import Array
from yolov3.inference.detector import Detector
from yolov3.inference.engines.engine import Output
from yolov3.inference.stream import Prediction
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, some


@dataclass
class Limit:
    """`--max-detections`, and the results that it has cut."""

    boxes: int | None = None
    each_tile: bool = False
    _cut: list[str] = field(default_factory=list)

    def watching(self, detector: Detector) -> Detector:
        """The detector, with room for one more box, which shows that a result is cut."""
        if self.boxes is None or self.each_tile:
            return detector
        return replace(detector, max_detections=self.boxes + 1)

    def apply(self, result: Prediction) -> Prediction:
        if self.boxes is None or len(result.found) < self.boxes + (not self.each_tile):
            return result
        self._cut.append(result.frame.source)
        return result if self.each_tile else result._replace(found=result.found[: self.boxes])

    def report(self) -> None:
        if self._cut:
            log.warning(
                f"--max-detections {self.boxes} {'may have cut' if self.each_tile else 'cut'}"
                f" {count(len(self._cut), 'result')}, so the counts are a lower bound:"
                f" {some(dict.fromkeys(self._cut), 3)}"
            )


def without_limit(detector: Detector) -> Detector:
    """A detector for labels. It stops where an export's own NMS has no room for every object."""

    def engine(batch: Array) -> Sequence[Array]:
        outputs = detector.engine(batch)
        holds_nms = detector.engine.output is Output.NMS
        if holds_nms and (outputs[1] > detector.confidence).all(axis=1).any():
            raise UserError(
                f"This export's own NMS stops at {count(outputs[1].shape[1], 'box')}, which would"
                " cut a label short. Label with the model that it was exported from."
            )
        return outputs

    if detector.max_detections:
        log.warning("--max-detections does not apply with --labels: a label holds every object.")
    return replace(detector, engine=replace(detector.engine, run=engine), max_detections=None)
