"""Find objects in images."""

from yolov3.cli import main

if __name__ == "__main__":
    main("predict")
