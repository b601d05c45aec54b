"""Builds the wheel as one package, since a user's own `utils.py` would shadow a top-level one."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SHIPPED_DATA = (
    "yolov3.cfg yolov3-spp.cfg yolov3-tiny.cfg yolo-fastest-xl.cfg"
    " coco_classes.txt voc_classes.txt yolo_anchors.txt"
    " tiny_yolo_anchors.txt".split()
)


class OnePackage(BuildHookInterface):  # type: ignore[type-arg]
    """Places `nets`, `utils` and `model_data` under `yolov3`, and changes imports to match."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._staging = Path(tempfile.mkdtemp())
        if version == "editable":
            return
        root, package = Path(__file__).parent, self._staging / "yolov3"
        for folder, subpackage in (("yolov3", ""), ("nets", "nets"), ("utils", "utils")):
            for source in (root / folder).rglob("[!.]*.*"):
                if "__pycache__" in source.parts:
                    continue
                target = package / subpackage / source.relative_to(root / folder)
                target.parent.mkdir(parents=True, exist_ok=True)
                code = re.sub(
                    rb"(?m)^( *from )(nets|utils)\b", rb"\1yolov3.\2", source.read_bytes()
                )
                target.write_bytes(code)
        build_data["force_include"][str(package)] = "yolov3"
        for name in _SHIPPED_DATA:  # by name, since users keep their own files there too
            source = root / "model_data" / name
            build_data["force_include"][str(source)] = f"yolov3/model_data/{name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._staging)
