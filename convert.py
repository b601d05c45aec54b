"""Save Darknet weights or an old Keras 2 file as a self-describing Keras model."""

from yolov3.cli import main

if __name__ == "__main__":
    main("convert")
