"""The geometry of detection, in NumPy and OpenCV.

A box is float32 `x1, y1, x2, y2` in continuous 0-based pixels. A size is `(width, height)`.
"""
