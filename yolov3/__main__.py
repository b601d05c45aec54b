"""`python -m yolov3` is the `yolov3` command."""

from yolov3.cli import main

main()
