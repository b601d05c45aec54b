"""The presets: every model that has a name, with its network, its anchors and its weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from yolov3.models.backbone import backbone_end
from yolov3.models.downloads import DetectorWeights, TimmWeights
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.import_options import unnamed_classes
from yolov3.models.info import ModelInfo
from yolov3.models.yolox import yolox_heads
from yolov3.support.errors import UserError
from yolov3.support.files import SHIPPED
from yolov3.support.runtimes import load_keras

if TYPE_CHECKING:
    import keras

_FASTEST_FOLDER = "ModelZoo/yolo-fastest-1.1_coco"
_YOLOX_RELEASE = ("https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0",)


@dataclass(frozen=True)
class CfgPreset:
    """A network of `nets/yolo.py`, which a Darknet cfg describes."""

    name: str
    network: Callable[[int], "keras.Model"]
    """Builds the network that training uses, for a number of classes."""
    cfg: Path
    """Gives the anchors and the input size. It also says how Darknet weights are laid out."""
    weights: DetectorWeights | TimmWeights | None

    def untrained(self, classes: int = 1) -> tuple["keras.Model", ModelInfo]:
        """The network with random weights, and its description."""
        load_keras()
        network = self.network(classes)
        info = read_cfg(self.cfg).describe(unnamed_classes(classes), convolutions_filled=0)
        if len(network.outputs) != len(info.heads):
            raise UserError(
                f"{self.name} has {len(network.outputs)} outputs, but {self.cfg} has anchors for"
                f" {len(info.heads)}. Give it a cfg that fits, in {__file__}."
            )
        return network, replace(info, backbone_end=_backbone_end(network))


@dataclass(frozen=True)
class YoloxPreset:
    """A network of `nets/yolox.py`, whose weights its makers publish as an ONNX file."""

    name: str
    network: Callable[..., "keras.Model"]
    """Builds the network that training uses, for a number of classes."""
    side: int
    kernel_values: int
    """How many numbers its kernels hold, for COCO. That tells a copy of it from other networks."""
    weights: DetectorWeights

    def untrained(
        self, classes: int = 1, batch_norm: bool = True
    ) -> tuple["keras.Model", ModelInfo]:
        """The network with random weights, and its description."""
        load_keras()
        network = self.network(classes, batch_norm=batch_norm)
        size, end = (self.side, self.side), _backbone_end(network)
        info = ModelInfo(unnamed_classes(classes), yolox_heads(), size, True, end)
        return network, replace(info, backbone_only=True)


Preset: TypeAlias = CfgPreset | YoloxPreset


def _backbone_end(network: "keras.Model") -> str:
    from yolov3.models.keras_layers import input_names, output_names

    return backbone_end(input_names(network), output_names(network))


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


def _yolox(classes: int, **settings: Any) -> "keras.Model":
    from nets.yolox import yolox

    return yolox(classes, **settings)


def _yolox_darknet53(classes: int, **settings: Any) -> "keras.Model":
    from nets.yolox import yolox_darknet53

    return yolox_darknet53(classes, **settings)


CFG_PRESETS = {
    preset.name: preset
    for preset in (
        CfgPreset(
            "yolov3",
            _yolov3,
            SHIPPED / "yolov3.cfg",
            DetectorWeights(
                "yolov3.weights", "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297"
            ),
        ),
        CfgPreset(
            "yolov3-tiny",
            _tiny,
            SHIPPED / "yolov3-tiny.cfg",
            DetectorWeights(
                "yolov3-tiny.weights",
                "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
            ),
        ),
        CfgPreset(
            "yolov3-spp",
            partial(_yolov3, spp=True),
            SHIPPED / "yolov3-spp.cfg",
            DetectorWeights(
                "yolov3-spp.weights",
                "87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4",
            ),
        ),
        CfgPreset(
            "yolo-fastest-xl",
            _fastest_xl,
            SHIPPED / "yolo-fastest-xl.cfg",
            DetectorWeights(
                "yolo-fastest-1.1-xl.weights",
                "fac5fb41786c1f38f04972a658443b189f48720d7d117f9a044100e98a35b0c5",
                [f"https://github.com/dog-qiuqiu/Yolo-Fastest/raw/master/{_FASTEST_FOLDER}"],
            ),
        ),
        CfgPreset("yolov3-slim", _slim, SHIPPED / "yolov3.cfg", None),
        CfgPreset(
            "yolov3-resnet18",
            _resnet18,
            SHIPPED / "yolov3.cfg",
            TimmWeights(
                "resnet18.a1_in1k",
                "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
            ),
        ),
        CfgPreset(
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
YOLOX_PRESETS = {
    preset.name: preset
    for preset in (
        YoloxPreset(
            "yolox-nano",
            partial(_yolox, width=0.25, depthwise=True),
            416,
            912_832,
            DetectorWeights(
                "yolox_nano.onnx",
                "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
                _YOLOX_RELEASE,
            ),
        ),
        YoloxPreset(
            "yolox-tiny",
            partial(_yolox, width=0.375),
            416,
            5_062_752,
            DetectorWeights(
                "yolox_tiny.onnx",
                "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7",
                _YOLOX_RELEASE,
            ),
        ),
        YoloxPreset(
            "yolox-s",
            partial(_yolox, width=0.5),
            640,
            8_977_536,
            DetectorWeights(
                "yolox_s.onnx",
                "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
                _YOLOX_RELEASE,
            ),
        ),
        YoloxPreset(
            "yolox-m",
            partial(_yolox, width=0.75, depth=2),
            640,
            25_331_904,
            DetectorWeights(
                "yolox_m.onnx",
                "21ff6cfdeb53b013bac2249599e55f00bff3cfdfdab37ed7a4620818c1d15b3f",
                _YOLOX_RELEASE,
            ),
        ),
        YoloxPreset(
            "yolox-darknet53",
            _yolox_darknet53,
            640,
            63_732_064,
            DetectorWeights(
                "yolox_darknet.onnx",
                "10ccc527877c6ee5596929c4b3eee5ad6a78038647260bc9abdfce9a0df55d05",
                _YOLOX_RELEASE,
            ),
        ),
    )
}
PRESETS: dict[str, Preset] = {**CFG_PRESETS, **YOLOX_PRESETS}
OFFICIAL = {
    preset.weights.sha256: preset
    for preset in CFG_PRESETS.values()
    if isinstance(preset.weights, DetectorWeights)
}
"""The presets with Darknet weights from their authors, by the hash of their weights."""
