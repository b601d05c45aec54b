"""Removes or swaps a tenth of cards' validation labels, and sees whether they are ranked first."""

from dataclasses import replace
from pathlib import Path

import cyclopts
import numpy as np

import yolov3
from benchmarks.common import SHARED, report
from utils.boxes import Array, iou
from yolov3.data.dataset import Sample
from yolov3.data.merge import with_class_ids
from yolov3.evaluation.label_mistakes import likely_mistakes, second_opinions

SEEDS, MIN_SHARE = 20, 0.8


def damaged(
    samples: list[Sample], classes: int, seed: int
) -> tuple[list[Sample], list[tuple[Path, Array]]]:
    """The samples, and the image and box of each label that was removed or swapped."""
    rng = np.random.default_rng(seed)
    labels = [
        (number, index) for number, each in enumerate(samples) for index in range(len(each.boxes))
    ]
    chosen = rng.permutation(labels)[: round(len(labels) / 10)]
    class_ids = [sample.class_ids.copy() for sample in samples]
    for number, index in chosen:
        other = (class_ids[number][index] + rng.integers(1, classes)) % classes
        class_ids[number][index] = other if rng.random() < 0.5 else classes
    changed = [
        with_class_ids(replace(sample, class_ids=ids), [*range(classes), -1])
        for sample, ids in zip(samples, class_ids, strict=True)
    ]
    return changed, [
        (samples[number].image, samples[number].boxes[index]) for number, index in chosen
    ]


def main(model: Path) -> None:
    """With a model that was trained on cards, such as that of benchmarks.transfer."""
    dataset = yolov3.load_dataset(SHARED / "data/cards")
    found = second_opinions(yolov3.load(model), dataset.splits["val"], dataset.classes).found
    shares = []
    for seed in range(SEEDS):
        samples, wanted = damaged(dataset.splits["val"], len(dataset.classes), seed)
        first = likely_mistakes(samples, found)[: len(wanted)]
        hits = [
            any(
                each.sample.image == image and iou(each.box[None], box[None]) >= 0.5
                for each in first
            )
            for image, box in wanted
        ]
        shares.append(np.mean(hits))
    row = [
        len(wanted),
        *(f"{f(shares):.0%}" for f in (np.mean, np.min, np.max)),
        f"{MIN_SHARE:.0%}",
    ]
    report(
        ["Damaged", f"Ranked first, mean of {SEEDS} seeds", "Least", "Most", "Target"],
        [row],
        bool(np.mean(shares) >= MIN_SHARE),
    )


if __name__ == "__main__":
    cyclopts.run(main)
