"""A YOLOX export, its makers' or someone's own, as a model of ours."""

from pathlib import Path

from utils.boxes import Size
from utils.heads import class_count
from yolov3.models.backbone import backbone_end
from yolov3.models.formats.onnx_file import OnnxFile
from yolov3.models.formats.onnx_graph import from_onnx
from yolov3.models.graph import Graph
from yolov3.models.import_options import ImportOptions
from yolov3.models.info import ModelInfo, StoredModel
from yolov3.models.yolox import yolox_heads
from yolov3.support.messages import log

_FIRST_FILTERS_OF_S = 32


def open_yolox(path: Path, import_options: ImportOptions) -> StoredModel:
    """Read an ONNX file that 'yolov3 export' did not write. It must be a YOLOX."""
    file = OnnxFile(path)
    network = from_onnx(file)
    count = class_count(1, network.channels[network.outputs[0]])
    info = ModelInfo(
        classes=import_options.class_names(path, count),
        heads=yolox_heads(int(network.strides[name]) for name in network.outputs),
        size=file.size or _usual_size(path, network),
        letterbox=True,
        backbone_end=backbone_end(network.inputs, network.outputs),
    )
    return StoredModel(path, info, file.digest, lambda: network)


def _usual_size(path: Path, network: Graph) -> Size:
    """YOLOX's makers use 416 for Nano and Tiny, and 640 from S on."""
    side = 416 if network.channels["conv_1"] < _FIRST_FILTERS_OF_S else 640
    log.info(f"{path} takes any size, so its own is taken to be {side}. --size sets another.")
    return side, side
