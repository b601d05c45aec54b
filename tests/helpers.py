import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from utils.boxes import as_boxes
from yolov3.data.dataset import Sample
from yolov3.detections import Detections
from yolov3.inference.engines.openvino import openvino_engine
from yolov3.support.runtimes import openvino_core

ROOT = Path(__file__).resolve().parents[1]
CHILD_SECONDS = 600  # only so that a hung process fails its test


class Result(NamedTuple):
    status: int
    out: str
    err: str


def python_command(*arguments):
    return [sys.executable, *map(str, arguments)]


def child_environment(**changes):
    return {**os.environ, "PYTHONPATH": str(ROOT), **changes}


def python(*arguments, **environment):
    """Runs Python in a process of its own."""
    done = subprocess.run(
        python_command(*arguments),
        capture_output=True,
        text=True,
        timeout=CHILD_SECONDS,
        env=child_environment(**environment),
    )
    return Result(done.returncode, done.stdout, done.stderr)


def cfg_text(*sections, size=64):
    """A cfg from sections written as `kind key=value key=value`."""
    sections = [f"net width={size} height={size} channels=3", *sections]
    return "".join(
        "[{}]\n{}\n".format(kind, "".join(f"{k}\n" for k in keys))
        for kind, *keys in map(str.split, sections)
    )


def conv(filters, size=3, stride=1, activation="leaky"):
    return (
        f"convolutional filters={filters} size={size} stride={stride} pad=1"
        f" batch_normalize=1 activation={activation}"
    )


def head(classes=2, mask="0,1,2"):
    return [
        f"convolutional filters={3 * (5 + classes)} size=1 activation=linear",
        f"yolo classes={classes} num=6 mask={mask} anchors=6,8,10,14,16,12,20,24,32,28,48,50",
    ]


MICRO_CFG = cfg_text(
    conv(12, stride=2),
    conv(24, stride=2),
    conv(32, stride=2),
    conv(32),
    "shortcut from=-2",
    conv(48),
    *head(),
)


def write_seeded_weights(cfg, path, seed=0, convolutions=None):
    """Random Darknet weights, scaled so that the image still shows at the outputs."""
    rng = np.random.default_rng(seed)
    ends_block = {
        id(a)
        for a, b in zip(cfg.sections, cfg.sections[1:], strict=False)
        if type(b).__name__ == "Shortcut"
    }
    with Path(path).open("wb") as file:
        np.array([0, 2, 0, 0, 0], "<i4").tofile(file)
        for each in cfg.convolutions[:convolutions]:
            count = each.filters
            rows = [rng.normal(0, 0.1, count)]
            if each.batch_norm:
                gain = 0.2 if id(each) in ends_block else 1
                # Large variances, since OpenCV's epsilon is not Darknet's.
                gamma, variance = rng.uniform(0.8, 1.2, (2, count))
                rows += [gain * gamma, rng.normal(0, 1, count), 100 * variance]
            np.array(rows, "<f4").tofile(file)
            spread = np.sqrt((200 if each.batch_norm else 0.1) / np.prod(each.kernel_shape[1:]))
            (rng.standard_normal(each.kernel_shape, np.float32) * np.float32(spread)).tofile(file)
    return Path(path)


def compiled_engine(network):
    from yolov3.models.formats.keras_graph import from_keras
    from yolov3.models.formats.onnx_writer import to_onnx

    graph = to_onnx(from_keras(network)).SerializeToString()
    return openvino_engine(openvino_core().read_model(graph), "fp32")


def blotches(size=(64, 48), seed=0):
    """A smooth random image."""
    coarse = np.random.default_rng(seed).integers(0, 256, (7, 9, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def save_image(path, size=(64, 48), seed=0, orientation=None, **settings):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if orientation is not None:
        settings["exif"] = Image.Exif()
        settings["exif"][0x0112] = orientation
    Image.fromarray(blotches(size, seed)).save(path, **settings)
    return path


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def voc_xml(*objects, size=(64, 48), extra=""):
    """Objects are (name, box) or (name, box, more XML); each takes one line, from line 2."""
    lines = [
        f"<annotation>{extra}"
        + (f"<size><width>{size[0]}</width><height>{size[1]}</height></size>" if size else "")
    ]
    for name, box, *more in objects:
        corners = "".join(
            f"<{t}>{v}</{t}>" for t, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        )
        lines.append(
            f"<object>{''.join(more)}<name>{name}</name><bndbox>{corners}</bndbox></object>"
        )
    return "\n".join([*lines, "</annotation>\n"])


def random_boxes(rng, count, size=(200, 200)):
    corner = rng.uniform(0, 0.7, (count, 2)) * size
    return as_boxes(np.hstack([corner, corner + rng.uniform(0.05, 0.3, (count, 2)) * size]))


def sample(boxes, class_ids=None, difficult=None, crowd=None):
    boxes = as_boxes(boxes)
    class_ids, difficult, crowd = (
        np.zeros(len(boxes)) if each is None else each for each in (class_ids, difficult, crowd)
    )
    flags = np.array(difficult, bool), np.array(crowd, bool)
    return Sample(Path("unused.jpg"), (1000, 1000), boxes, np.array(class_ids, int), *flags)


def detections(boxes, scores, class_ids=None):
    class_ids = np.zeros(len(scores)) if class_ids is None else class_ids
    return Detections(
        as_boxes(boxes), np.array(scores, np.float32), np.array(class_ids, int), ("a", "b", "c")
    )


def objects(dataset):
    """Each image's (class name, box) pairs, by the image's name without its ending."""
    return {
        each.image.stem: [
            (dataset.classes[i], box)
            for i, box in zip(each.class_ids, each.boxes.tolist(), strict=True)
        ]
        for each in dataset.samples
    }
