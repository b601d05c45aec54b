"""The presets: every model that has a name, with its network, its anchors and its weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from yolov3.models.backbone import backbone_end
from yolov3.models.downloads import DarknetWeights, TimmWeights
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.import_options import unnamed_classes
from yolov3.models.info import ModelInfo
from yolov3.support.errors import UserError
from yolov3.support.files import SHIPPED
from yolov3.support.runtimes import load_keras

if TYPE_CHECKING:
    import keras

_FASTEST_FOLDER = "ModelZoo/yolo-fastest-1.1_coco"


@dataclass(frozen=True)
class Preset:
    name: str
    network: Callable[[int], "keras.Model"]
    """Builds the network that training uses, for a number of classes."""
    cfg: Path
    """Gives the anchors and the input size. It also says how Darknet weights are laid out."""
    weights: DarknetWeights | TimmWeights | None

    def untrained(self, classes: int = 1) -> tuple["keras.Model", ModelInfo]:
        """The network as `nets/yolo.py` builds it, with random weights, and its description."""
        load_keras()
        from yolov3.models.keras_layers import input_names, output_names

        network = self.network(classes)
        info = read_cfg(self.cfg).describe(unnamed_classes(classes), convolutions_filled=0)
        if len(network.outputs) != len(info.heads):
            raise UserError(
                f"{self.name} has {len(network.outputs)} outputs, but {self.cfg} has anchors for"
                f" {len(info.heads)}. Give it a cfg that fits, in {__file__}."
            )
        end = backbone_end(input_names(network), output_names(network))
        return network, replace(info, backbone_end=end)


# Each imports `nets` only when it is called, since that loads Keras.


def _yolov3(classes: int, spp: bool = False) -> "keras.Model":
    from nets.yolo import yolov3

    return yolov3(classes, spp=spp)


def _tiny(classes: int) -> "keras.Model":
    from nets.yolo import yolov3_tiny

    return yolov3_tiny(classes)


def _fastest_xl(classes: int) -> "keras.Model":
    from nets.yolo import yolo_fastest_xl

    return yolo_fastest_xl(classes)


def _slim(classes: int) -> "keras.Model":
    from nets.backbones.darknet import darknet53
    from nets.yolo import yolov3

    return yolov3(classes, backbone=partial(darknet53, depths=(1, 1, 2, 2, 1)), width=0.25)


def _resnet18(classes: int) -> "keras.Model":
    from nets.backbones.resnet import resnet18
    from nets.yolo import yolov3

    # Its features have half the channels of Darknet53's, so the neck has too.
    return yolov3(classes, backbone=resnet18, width=0.5)


def _resnet50(classes: int) -> "keras.Model":
    from nets.backbones.resnet import resnet50
    from nets.yolo import yolov3

    return yolov3(classes, backbone=resnet50)


PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "yolov3",
            _yolov3,
            SHIPPED / "yolov3.cfg",
            DarknetWeights(
                "yolov3.weights", "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297"
            ),
        ),
        Preset(
            "yolov3-tiny",
            _tiny,
            SHIPPED / "yolov3-tiny.cfg",
            DarknetWeights(
                "yolov3-tiny.weights",
                "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
            ),
        ),
        Preset(
            "yolov3-spp",
            partial(_yolov3, spp=True),
            SHIPPED / "yolov3-spp.cfg",
            DarknetWeights(
                "yolov3-spp.weights",
                "87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4",
            ),
        ),
        Preset(
            "yolo-fastest-xl",
            _fastest_xl,
            SHIPPED / "yolo-fastest-xl.cfg",
            DarknetWeights(
                "yolo-fastest-1.1-xl.weights",
                "fac5fb41786c1f38f04972a658443b189f48720d7d117f9a044100e98a35b0c5",
                [f"https://github.com/dog-qiuqiu/Yolo-Fastest/raw/master/{_FASTEST_FOLDER}"],
            ),
        ),
        Preset("yolov3-slim", _slim, SHIPPED / "yolov3.cfg", None),
        Preset(
            "yolov3-resnet18",
            _resnet18,
            SHIPPED / "yolov3.cfg",
            TimmWeights(
                "resnet18.a1_in1k",
                "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
            ),
        ),
        Preset(
            "yolov3-resnet50",
            _resnet50,
            SHIPPED / "yolov3.cfg",
            TimmWeights(
                "resnet50.a1_in1k",
                "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
            ),
        ),
    )
}
OFFICIAL = {
    preset.weights.sha256: preset
    for preset in PRESETS.values()
    if isinstance(preset.weights, DarknetWeights)
}
"""The presets that their authors trained on COCO, by the hash of their weights."""
