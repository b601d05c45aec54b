"""The names of frames that were taken from a video to be labelled.

A clip is cut into parts, with a gap after each from which no frame is taken. The frames of one part
stay in one split, so two frames that lie close together never fall in different splits.
"""

import re
from pathlib import Path

_FRAME = re.compile(r"(.+)-part(\d+)-\d+ms")


def frame_name(clip: str, part: int, seconds: float) -> str:
    """Such as `gate-5e1f09-part002-00012500ms.jpg`. A clip's names sort by time."""
    return f"{clip}-part{part:03}-{round(1000 * seconds):08}ms.jpg"


def clip_part(image: Path) -> tuple[str, int] | None:
    """The clip and the part that an image is a frame of, or None for any other image."""
    match = _FRAME.match(image.name)
    return (match[1], int(match[2])) if match else None
