"""Validation AP after a short run from tiny, with one setting of the recipe changed at a time."""

import tempfile
from dataclasses import replace
from typing import Any

import cyclopts

import yolov3
from benchmarks.common import SHARED, report

EPOCHS = {"aquarium": 4, "raccoon-16": 75}
CHANGES: dict[str, list[dict[str, Any]]] = {
    "aquarium": [
        {},
        {"top_k": 1},
        {"learning_rate": 1e-3},
        {"objectness_weight": 1},
    ],
    "raccoon-16": [{}, {"frozen_share": 0.1}, {"zoom": 1.35}],
}


def data(name: str) -> tuple[yolov3.Dataset, yolov3.Dataset]:
    """What to train on, and a set whose `val` is scored: for raccoon, its other training images."""
    dataset = yolov3.load_dataset(SHARED / "data" / name.partition("-")[0])
    train, val = dataset.splits["train"], dataset.splits.get("val", [])
    if name == "raccoon-16":
        train, val = train[:16], train[20:]
    # Validating each epoch on every image would take longer than the training.
    return replace(dataset, splits={"train": train, "val": val[:4]}), replace(
        dataset, splits={"val": val}
    )


def main(*names: str) -> None:
    rows = []
    for name in names or CHANGES:
        training, scored = data(name)
        for change in CHANGES[name]:
            tiny = SHARED / "darknet/yolov3-tiny.weights"
            with tempfile.TemporaryDirectory() as out:
                run = yolov3.train(
                    training,
                    model=tiny,
                    epochs=EPOCHS[name],
                    recipe=yolov3.Recipe(**change),
                    out=out,
                )
                scores = yolov3.evaluate(run.last, scored)
            setting = ", ".join(f"{key}: {value}" for key, value in change.items()) or "the default"
            rows.append([name, setting, f"{scores.ap:.3f} / {scores.ap50:.3f}"])
    report(["Data", "Recipe", "AP / AP50"], rows, met=True)


if __name__ == "__main__":
    cyclopts.run(main)
