"""Darknet: a `.weights`, a `.cfg` and a `.names` file."""

from pathlib import Path

import cv2
import numpy as np

from utils.boxes import Array
from yolov3.exporting.format import Format, Job, Written
from yolov3.exporting.verify import reference_engine
from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.formats.darknet import open_darknet
from yolov3.models.formats.darknet_cfg import Cfg, read_cfg
from yolov3.models.formats.darknet_graph import LUMA
from yolov3.models.formats.darknet_sections import BATCH_NORM_EPSILON, Yolo
from yolov3.models.formats.darknet_weights import pack_units, read_units
from yolov3.models.formats.darknet_writer import to_darknet
from yolov3.models.import_options import ImportOptions
from yolov3.support.messages import log
from yolov3.support.name_files import write_classes

_OPENCV_EPSILON = 1e-6


def _write(job: Job, path: Path) -> Written:
    files = to_darknet(job.model.graph(), job.export.model)
    path.with_suffix(".cfg").write_text(files.cfg, newline="\n")
    path.write_bytes(files.weights)
    log.info(files.readers)
    write_classes(path.with_suffix(".names"), job.export.model.classes)
    return _open(path)


def _open(path: Path) -> Written:
    stored, cfg = open_darknet(path, ImportOptions()), read_cfg(path.with_suffix(".cfg"))
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        return Written(stored.info, reference_engine(stored), "our importer (OpenCV 5 has none)")
    if any(convolution.dilation > 1 for convolution in cfg.convolutions):
        runtime = "our importer (OpenCV ignores dilation)"
        return Written(stored.info, reference_engine(stored), runtime)
    net = _in_opencv(cfg, path)
    outputs = [f"conv_{i - 1}" for i, each in enumerate(cfg.sections) if isinstance(each, Yolo)]

    def run(image: Array) -> list[Array]:
        pixels = image[0] @ np.array(LUMA, np.float32) if cfg.grey else image[0]
        net.setInput(cv2.dnn.blobFromImage(pixels, 1 / 255))
        return [logits.transpose(0, 2, 3, 1).copy() for logits in net.forward(outputs)]

    engine = Engine.unbatched(run, Output.LOGITS)
    return Written(stored.info, engine, f"OpenCV {cv2.__version__} with Darknet's epsilon")


def _in_opencv(cfg: Cfg, weights: Path) -> cv2.dnn.Net:
    """OpenCV's batch norm adds a smaller epsilon than Darknet's, so the variances make it up."""
    shortfall = np.float32(BATCH_NORM_EPSILON - _OPENCV_EPSILON)
    units = zip(cfg.convolutions, read_units(weights, cfg.convolutions), strict=True)
    content = pack_units(
        [*unit[:-1], unit[-1] + shortfall] if each.batch_norm else unit for each, unit in units
    )
    return cv2.dnn.readNetFromDarknet(
        np.fromfile(cfg.path, np.uint8), np.frombuffer(content, np.uint8)
    )


FORMAT = Format((".weights", ".cfg", ".names"), ("fp32",), _write)
