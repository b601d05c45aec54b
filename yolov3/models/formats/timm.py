"""YOLOv3's neck and heads on the ImageNet weights of timm's ResNets, read without PyTorch."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from yolov3.models.formats.darknet import describe
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.info import ModelInfo, StoredModel
from yolov3.models.zoo import PRESETS, find_nearby, not_downloaded
from yolov3.support.errors import UserError
from yolov3.support.files import sha256
from yolov3.support.messages import log

if TYPE_CHECKING:
    import keras

    from yolov3.models.keras_layers import Unit


@dataclass(frozen=True)
class Backbone:
    """A model of timm's on Hugging Face. `name` is also its function in `nets.backbones.resnet`."""

    name: str
    convolutions: int
    neck_width: float
    sha256: str

    @property
    def tag(self) -> str:
        return f"{self.name}.a1_in1k"

    def describe(self) -> ModelInfo:
        """YOLOv3's anchors and size, and heads that are still to be trained."""
        info = describe(read_cfg(PRESETS["yolov3"].cfg), ("object",), convolutions_filled=0)
        return replace(info, backbone_end=f"conv_{self.convolutions}")

    def layout(self, classes: int) -> "keras.Model":
        """The whole detector, with random weights."""
        from nets import yolo
        from nets.backbones import resnet

        return yolo.yolov3(classes, backbone=getattr(resnet, self.name), width=self.neck_width)


BACKBONES = {
    f"yolov3-{backbone.name}": backbone
    for backbone in (
        # Its features have half the channels of Darknet53's, so the neck has too.
        Backbone(
            "resnet18", 20, 0.5, "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
        ),
        Backbone(
            "resnet50", 53, 1.0, "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"
        ),
    )
}


def open_timm(backbone: Backbone) -> StoredModel:
    """A start for training, downloaded once and verified."""
    path = find_nearby(f"{backbone.tag}.safetensors", backbone.sha256) or _download(backbone)

    def build() -> "keras.Model":
        from yolov3.models.keras_layers import set_units

        network = backbone.layout(1)
        set_units(network, _units(path))
        return network

    return StoredModel(path, backbone.describe(), backbone.sha256, build)


def _download(backbone: Backbone) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    source = f"timm/{backbone.tag}", "model.safetensors"
    if not isinstance(path := try_to_load_from_cache(*source), str):
        log.info(f"Downloading {source[0]} from Hugging Face.")
        try:
            path = hf_hub_download(*source)
        except Exception as error:  # its HTTP library's errors share no class with its own
            raise _no_weights(backbone, str(error).partition("\n")[0]) from error
    if sha256(Path(path)) != backbone.sha256:
        raise _no_weights(backbone, f"{path} has the wrong hash")
    return Path(path)


def _no_weights(backbone: Backbone, cause: str) -> UserError:
    failure = f"model.safetensors of timm/{backbone.tag}: {cause}"
    return not_downloaded(f"{backbone.tag}.safetensors", backbone.sha256, [failure])


def _natural(name: str) -> list[str | int]:
    """Sorts `layer3.2` before `layer3.10`, which is the order in which the layers are built."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _units(path: Path) -> Iterator["Unit"]:
    from safetensors.numpy import load_file

    weights = load_file(path)
    for key in sorted((key for key, value in weights.items() if value.ndim == 4), key=_natural):
        norm = key.removesuffix("weight").replace("conv", "bn").replace("sample.0", "sample.1")
        rows = (weights[norm + row] for row in ("weight", "bias", "running_mean", "running_var"))
        yield weights[key].transpose(2, 3, 1, 0), *rows
