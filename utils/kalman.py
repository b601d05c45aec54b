"""A Kalman filter for boxes that move at a steady speed, in seconds.

It works on a structured array with a row for each box. Each of a box's four numbers (x, y, width,
height) has a filter of its own, so no matrices are needed.
"""

import numpy as np

from utils.boxes import Array, centres, from_centres, sides

FIELDS = [
    *((name, float, 4) for name in ("box", "speed", "variance", "covariance", "speed_variance")),
    ("jitter", float, 2),  # the variance of the detected centres, as measured so far
    ("hits", int),
]

# Standard deviations, in sides of the box: of a detection, of an unknown speed a second, and of how
# much the speed and the box itself change in a second.
NOISE = np.array([0.08, 0.08, 0.16, 0.16])
_FIRST_SPEED = np.array([3, 3, 0.3, 0.3])
_ACCELERATION = np.array([0.3, 0.3, 0.1, 0.1])
_DRIFT = np.array([0.1, 0.1, 0.25, 0.25])
# Of a speed over some sides a second, this share may change in a second too, as a thrown ball's.
_FAST, _SWERVE = 3, 0.5
_JITTER_FRAMES = 20


def start(rows: Array, boxes: Array) -> None:
    """Put new rows at corner boxes (N, 4), with an unknown speed."""
    rows["box"], rows["hits"] = _measured(boxes), 1
    rows["variance"] = (NOISE * _scale(rows)) ** 2
    rows["speed_variance"] = (_FIRST_SPEED * _scale(rows)) ** 2
    rows["jitter"] = rows["variance"][:, :2]


def predict(rows: Array, seconds: float) -> None:
    """Move the boxes on at their speed."""
    scale, speed_variance = _scale(rows), rows["speed_variance"]
    acceleration = _ACCELERATION * scale
    speed = np.linalg.norm(rows["speed"][:, :2], axis=1, keepdims=True)
    acceleration[:, :2] += _SWERVE * np.maximum(speed - _FAST * scale[:, :2], 0)
    noise = acceleration**2 * seconds
    rows["box"] += seconds * rows["speed"]
    np.maximum(rows["box"][:, 2:], 1, out=rows["box"][:, 2:])
    spread = 2 * rows["covariance"] + seconds * (speed_variance + noise / 3)
    rows["variance"] += seconds * (spread + (_DRIFT * scale) ** 2)
    rows["covariance"] += seconds * (speed_variance + noise / 2)
    speed_variance += noise


def correct(rows: Array, boxes: Array, shake: float = 0) -> None:
    """Take a detected corner box for each row. `shake` is the camera's, as a variance in pixels."""
    noise = (NOISE * _scale(rows)) ** 2
    noise[:, :2] += shake
    total = rows["variance"] + noise
    gain, speed_gain = rows["variance"] / total, rows["covariance"] / total
    surprise = _measured(boxes) - rows["box"]
    rows["box"] += gain * surprise
    rows["speed"] += speed_gain * surprise
    rows["speed_variance"] -= speed_gain * rows["covariance"]
    rows["covariance"] *= 1 - gain
    rows["variance"] *= 1 - gain
    rows["hits"] += 1
    jitter = (surprise**2 * (1 - gain))[:, :2]
    rows["jitter"] += (jitter - rows["jitter"]) / np.minimum(rows["hits"], _JITTER_FRAMES)[:, None]


def corners(rows: Array) -> Array:
    """Where the boxes are thought to be, as (N, 4) corner boxes."""
    return from_centres(rows["box"][:, :2], rows["box"][:, 2:]).astype(np.float32)


def _measured(boxes: Array) -> Array:
    return np.hstack([centres(boxes), np.maximum(sides(boxes), 1)])


def _scale(rows: Array) -> Array:
    return rows["box"][:, [2, 3, 2, 3]]
