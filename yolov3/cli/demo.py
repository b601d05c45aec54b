from pathlib import Path

from yolov3.apps.demo import run_demo


def demo(*, out: Path | None = None) -> None:
    """Draw a small data set, then annotate, train, evaluate and predict. Needs no download.

    Args:
        out: An empty folder to work in. Default: a new one in yolov3-demo/.
    """
    result = run_demo(out)
    print(result.scores)
    print(f"\nAP50 {result.scores.ap50:.2f} on {result.scores.images} held-out images.")
    print(f"The model is {result.model}")
    print(f"Its predictions are in {result.predictions}")
