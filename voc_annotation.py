"""Split a labelled data set and write the lists that train.py reads."""

from yolov3.cli import main

if __name__ == "__main__":
    main("annotate")
