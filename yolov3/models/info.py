"""What a model file says about itself."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from utils.boxes import Size
from utils.heads import Head
from yolov3.models.graph import Graph
from yolov3.support.errors import UserError
from yolov3.support.options import parse_size
from yolov3.support.runtimes import load_keras

if TYPE_CHECKING:
    import keras

FORMAT_VERSION = 2


@dataclass(frozen=True)
class ModelInfo:
    """All that is needed, beside the network, to predict or to train on."""

    classes: tuple[str, ...]
    heads: tuple[Head, ...]
    """One for each of the network's outputs, in their order."""
    size: Size
    """The input's width and height, which images are scaled to fit."""
    letterbox: bool
    """Whether images are padded to the input's shape; otherwise they are stretched."""
    backbone_end: str
    """The name of the backbone's last convolution."""
    threshold: float | None = None
    """The score that gave the best F1 in validation."""
    backbone_only: bool = False
    """The heads are untrained, so the model is only a start for training."""
    trained_on: tuple[str, ...] = field(default=(), repr=False)
    """The hashes of its training images, and of those of the model that it started from."""
    multi_label: bool = True
    """Whether one object may be reported under several classes, as in Darknet."""
    side_multiple: int = 32
    """What the input's sides must be multiples of. Only some Darknet cfgs need another number."""
    box_voting: bool = False
    """Whether a reported box is the score-weighted mean of those that NMS dropped for it."""
    tile: Size | None = None
    """If it was trained on tiles of large images, a tile's width and height in their pixels."""

    @property
    def coarsest_stride(self) -> int:
        """The step in which the input's sides can change: `side_multiple`, or a head's stride."""
        return max(self.side_multiple, *(head.stride for head in self.heads))

    def input_size(self, wanted: int | str | Size | None) -> Size:
        """Check the size that the user asked for. With None, return the model's own."""
        return self.size if wanted is None else parse_size(wanted, self.coarsest_stride)

    def to_json(self) -> str:
        """The text stored in a model file."""
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str | bytes, source: Path) -> Self:
        """The inverse of `to_json`."""
        try:
            stored = json.loads(text)
            version = stored.pop("format_version")
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{source} has format version {version}, and this release reads up to"
                    f" {FORMAT_VERSION}. Upgrade yolov3-keras."
                )
            stored |= {key: tuple(stored[key]) for key in ("classes", "size", "trained_on")}
            stored["tile"] = tuple(stored.get("tile") or ()) or None
            stored["heads"] = tuple(
                Head(head["stride"], tuple(map(tuple, head["anchors"])), head["scale_x_y"])
                for head in stored["heads"]
            )
            return cls(**stored)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{source} is damaged: its description cannot be read.") from error


@dataclass(frozen=True)
class StoredModel:
    """A model that has been found and checked. Only `build` loads Keras."""

    path: Path
    info: ModelInfo
    digest: str
    """A hash that changes whenever the network or its weights do."""
    graph: Callable[[], Graph]
    """Reads the network and its weights. It may raise `UnsupportedLayer`."""
    load: Callable[[], "keras.Model"] | None = None
    """For a Keras file, loads it in Keras. That also works for layers that a graph cannot hold."""

    def build(self) -> "keras.Model":
        """The Keras network, with its weights."""
        load_keras()
        from yolov3.models.formats.keras_builder import to_keras

        return self.load() if self.load else to_keras(self.graph())
