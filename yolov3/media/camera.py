"""Frames from a camera that is plugged into this machine."""

import platform
import time
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import count

import cv2

from yolov3.media.frame import USUAL_RATE, Frame
from yolov3.support.errors import UserError
from yolov3.support.runtimes import silenced


@dataclass(frozen=True)
class Camera:
    """A camera, by OpenCV's number for it."""

    index: int

    def __str__(self) -> str:
        return f"camera {self.index}"

    def ask_permission(self) -> None:
        """Call this on the main thread: macOS shows its prompt for no other."""
        if platform.system() == "Darwin":
            self._open().release()

    def frames(self) -> Iterator[Frame]:
        """Frames without end, timed by the clock."""
        capture = self._open()
        try:
            if not capture.isOpened():
                raise UserError(
                    f"Camera {self.index} cannot be opened. Check that it is connected, that no"
                    " other program uses it, and that this one has permission. Then run again."
                )
            rate = Fraction(max(0, round(capture.get(cv2.CAP_PROP_FPS)))) or USUAL_RATE
            start = None
            for number in count():
                working, image = capture.read()
                if not working:
                    raise UserError(f"Camera {self.index} stopped after {number:,} frames.")
                start = start or time.monotonic()
                image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
                yield Frame(image, str(self), number, time.monotonic() - start, rate, live=True)
        finally:
            capture.release()

    def _open(self) -> cv2.VideoCapture:
        with silenced():
            return cv2.VideoCapture(self.index)
