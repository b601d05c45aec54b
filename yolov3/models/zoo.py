"""The presets: every model that has a name, with its input size, anchors and weights.

`nets/presets.py` has their networks.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from yolov3.models.backbone import backbone_end
from yolov3.models.downloads import DetectorWeights, TimmWeights
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.graph import Graph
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
    cfg: Path
    """Gives the anchors and the input size. It also says how Darknet weights are laid out."""
    weights: DetectorWeights | TimmWeights | None

    def untrained(self, classes: int = 1) -> tuple["keras.Model", ModelInfo]:
        """The network with random weights, and its description."""
        network, end = _build(self.name, classes)
        info = read_cfg(self.cfg).describe(unnamed_classes(classes), convolutions_filled=0)
        if len(network.outputs) != len(info.heads):
            raise UserError(
                f"{self.name} has {len(network.outputs)} outputs, but {self.cfg} has anchors for"
                f" {len(info.heads)}. Give it a cfg that fits, in {__file__}."
            )
        return network, replace(info, backbone_end=end)


@dataclass(frozen=True)
class YoloxPreset:
    """A network of `nets/yolox.py`, whose weights its makers publish as an ONNX file."""

    name: str
    side: int
    """The input's width and height."""
    kernel_values: int
    """How many numbers its kernels hold, with COCO's classes."""
    weights: DetectorWeights
    activation: str = "silu"

    def is_layout_of(self, network: Graph) -> bool:
        """Whether a graph is this network, whatever its weights."""
        layers = network.convolutions
        activations = {layer.activation.function for layer in layers if layer.activation}
        count = sum(layer.kernel.size for layer in layers)
        return (count, activations) == (self.kernel_values, {self.activation})

    def untrained(
        self, classes: int = 1, batch_norm: bool = True
    ) -> tuple["keras.Model", ModelInfo]:
        """The network with random weights, and its description."""
        network, end = _build(self.name, classes, batch_norm=batch_norm)
        info = ModelInfo(unnamed_classes(classes), yolox_heads(), (self.side, self.side), True, end)
        return network, replace(info, backbone_only=True)


Preset: TypeAlias = CfgPreset | YoloxPreset


def _build(name: str, classes: int, **settings: bool) -> tuple["keras.Model", str]:
    """A preset's network, and where its backbone ends."""
    load_keras()
    from nets.presets import NETWORKS
    from yolov3.models.keras_layers import input_names, output_names

    network = NETWORKS[name](classes, **settings)
    return network, backbone_end(input_names(network), output_names(network))


CFG_PRESETS = {
    preset.name: preset
    for preset in (
        CfgPreset(
            "yolov3",
            SHIPPED / "yolov3.cfg",
            DetectorWeights(
                "yolov3.weights", "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297"
            ),
        ),
        CfgPreset(
            "yolov3-tiny",
            SHIPPED / "yolov3-tiny.cfg",
            DetectorWeights(
                "yolov3-tiny.weights",
                "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
            ),
        ),
        CfgPreset(
            "yolov3-spp",
            SHIPPED / "yolov3-spp.cfg",
            DetectorWeights(
                "yolov3-spp.weights",
                "87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4",
            ),
        ),
        CfgPreset(
            "yolo-fastest-xl",
            SHIPPED / "yolo-fastest-xl.cfg",
            DetectorWeights(
                "yolo-fastest-1.1-xl.weights",
                "fac5fb41786c1f38f04972a658443b189f48720d7d117f9a044100e98a35b0c5",
                [f"https://github.com/dog-qiuqiu/Yolo-Fastest/raw/master/{_FASTEST_FOLDER}"],
            ),
        ),
        CfgPreset("yolov3-slim", SHIPPED / "yolov3.cfg", None),
        CfgPreset(
            "yolov3-resnet18",
            SHIPPED / "yolov3.cfg",
            TimmWeights(
                "resnet18.a1_in1k",
                "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
            ),
        ),
        CfgPreset(
            "yolov3-resnet50",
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
            640,
            63_732_064,
            DetectorWeights(
                "yolox_darknet.onnx",
                "10ccc527877c6ee5596929c4b3eee5ad6a78038647260bc9abdfce9a0df55d05",
                _YOLOX_RELEASE,
            ),
            activation="leaky_relu",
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
