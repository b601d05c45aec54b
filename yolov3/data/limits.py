"""The largest label files that are read."""

from yolov3.support.files import MEGABYTE

MAX_LABEL_BYTES = 32 * MEGABYTE
"""The limit for one image's label file."""
MAX_INDEX_BYTES = 2048 * MEGABYTE
"""The limit for a list, a table, or a JSON or XML file that covers many images."""
