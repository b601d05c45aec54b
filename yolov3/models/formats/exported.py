"""What an exported file says about itself, for us and for programs that run it without us."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from utils.letterbox import GREY
from yolov3.models.info import ModelInfo
from yolov3.support.errors import UserError

KEY = "yolov3"
"""The description's name among an ONNX or OpenVINO model's metadata."""
MEMBER = "yolov3.json"
"""Its name as a file."""
SUFFIXES = {"onnx": ".onnx", "openvino": ".xml", "litert": ".tflite"}
_ONNX_ENTRY = b"\x0a\x06" + KEY.encode() + b"\x12"
"""How protobuf spells that key. Finding it is much quicker than loading the `onnx` package."""
NMS_CANDIDATES = 3000
"""NMS inside a graph looks at this many of the best pairs of box and class."""


def is_exported(model: str | Path) -> bool:
    """Whether a `--model` is an OpenVINO or LiteRT file, or an ONNX file that we wrote."""
    path = Path(model)
    if path.suffix.lower() not in SUFFIXES.values() or not path.is_file():
        return False
    return path.suffix.lower() != SUFFIXES["onnx"] or _ONNX_ENTRY in path.read_bytes()


@dataclass(frozen=True)
class ExportInfo:
    """A graph that takes uint8 RGB `images`, and gives the outputs that `outputs` names."""

    model: ModelInfo
    precision: str
    fixed_size: bool
    """Whether it takes only one image of `model.size` at a time."""
    nms_iou: float | None
    """None if NMS is left to the caller."""
    max_detections: int

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("boxes", "scores") if self.nms_iou is None else ("boxes", "scores", "class_ids")

    def to_json(self) -> str:
        """The model's own description, with an entry for the export."""
        export = {name: value for name, value in vars(self).items() if name != "model"}
        stored = json.loads(self.model.to_json())
        return json.dumps(stored | {"pad_value": GREY, "export": export})

    @classmethod
    def from_json(cls, text: str | bytes | None, source: Path) -> Self:
        """The inverse of `to_json`."""
        if not text:
            raise UserError(
                f"{source} does not describe itself: it is cut short, or 'yolov3 export' did not"
                " write it. Copy it again, or name the model that it was made from."
            )
        try:
            stored = json.loads(text)
            export, _ = stored.pop("export"), stored.pop("pad_value")
            return cls(ModelInfo.from_json(json.dumps(stored), source), **export)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{source} is damaged: its description cannot be read.") from error
