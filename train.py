"""Train a detector."""

from yolov3.cli import main

if __name__ == "__main__":
    main("train")
