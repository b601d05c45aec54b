"""One module for each format. Each imports its large libraries only when it writes."""

from typing import Literal, TypeAlias

from yolov3.exporting.format import Format
from yolov3.exporting.formats import darknet, litert, onnx, openvino, savedmodel

FormatName: TypeAlias = Literal["onnx", "openvino", "litert", "savedmodel", "darknet"]
FORMATS: dict[FormatName, Format] = {
    "onnx": onnx.FORMAT,
    "openvino": openvino.FORMAT,
    "litert": litert.FORMAT,
    "savedmodel": savedmodel.FORMAT,
    "darknet": darknet.FORMAT,
}
