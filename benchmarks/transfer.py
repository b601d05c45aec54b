"""Trains on real data sets with default settings, and scores their test splits."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cyclopts
import numpy as np

import yolov3
from benchmarks.common import SHARED, report
from yolov3.support.runtimes import prefer_onednn

TINY, EPOCHS, FEW = "yolov3-tiny", 40, "raccoon-20"
TARGETS = {
    "bccd": (0.90, 0.59),
    "raccoon": (0.96, 0.57),
    "tomatoes": (0.98, 0.72),
    FEW: (0.85, 0.0),
}


def train_and_score(name: str, model: str, epochs: int, seed: int) -> list[float]:
    """AP50, AP and the minutes of training."""
    path = SHARED / "data" / name.removesuffix("-20")
    dataset = yolov3.load_dataset(path)
    if name == FEW:
        dataset = replace(dataset, splits={"train": dataset.splits["train"][:20]})
    weights = SHARED / f"darknet/{model}.weights"
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        run = yolov3.train(
            dataset,
            model=weights if weights.is_file() else model,
            epochs=None if name == FEW else epochs,
            seed=seed,
            out=Path(folder),
        )
        minutes = (time.monotonic() - start) / 60
        scores = yolov3.evaluate(run.best, path, split="test")
    print(
        f"{name}, seed {seed}: {scores.ap50:.3f} / {scores.ap:.3f}, {minutes:.1f} min", flush=True
    )
    return [scores.ap50, scores.ap, minutes]


def main(*data: str, model: str = TINY, epochs: int = EPOCHS, seeds: str = "0,1") -> None:
    """Print the mean over the seeds, beside the targets if the model and epochs are the defaults.

    Args:
        data: Shared data sets. Default: bccd, raccoon, tomatoes, and raccoon-20, which is the
            first 20 training images and takes the default number of epochs.
        model: A preset, or the name of shared Darknet weights.
    """
    prefer_onednn()
    targets = TARGETS if (model, epochs) == (TINY, EPOCHS) else {}
    rows, met = [], True
    for name in data or TARGETS:
        results = [train_and_score(name, model, epochs, int(seed)) for seed in seeds.split(",")]
        ap50, ap, minutes = np.mean(results, axis=0)
        target = targets.get(name, (0, 0))
        met &= ap50 >= target[0] and ap >= target[1]
        wanted = " / ".join(f"{each:.2f}" for each in target if each)
        rows.append([name, f"{ap50:.3f} / {ap:.3f}", wanted, f"{minutes:.1f}"])
    report(["Data", "AP50 / AP", "Target", "Minutes"], rows, met)


if __name__ == "__main__":
    cyclopts.run(main)
