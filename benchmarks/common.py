"""What the benchmarks share."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from yolov3.messages import table
from yolov3.runtimes import cpu_has, openvino_core

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("YOLOV3_TEST_DATA", ROOT.parent / "shared")).resolve()


def report(header: Sequence[str], rows: Sequence[Sequence[object]], met: bool) -> NoReturn:
    """Print the figures and the processor, and fail if a target was missed."""
    processor = openvino_core().get_property("CPU", "FULL_DEVICE_NAME")
    print(f"{processor}, {os.cpu_count()} cores, {'with' if cpu_has('bf16') else 'no'} bfloat16")
    print(table([header, *rows]))
    raise SystemExit(None if met else "A target was missed.")
