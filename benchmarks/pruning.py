"""Trains for ten minutes on three data sets, prunes each model, and scores and times the results.

`python -m benchmarks.yolo11n DATA --model RUN` times any of these models beside YOLO11n.
"""

from pathlib import Path

import cyclopts
import numpy as np

import yolov3
from benchmarks.common import SHARED, in_own_process, median_seconds, report, warm_up

SETS = ("bccd", "cards", "aquarium")
TINY = SHARED / "darknet/yolov3-tiny.weights"
MIN_SPEEDUP, MAX_LOSS, MIN_INT8_SPEEDUP, MAX_INT8_LOSS = 2.5, 0.01, 4, 0.02
MINUTES, IMAGES = 10, 40


def models_of(data: Path, start: Path, out: Path, seed: int) -> list[Path]:
    """The original, the pruned model and its int8 file. Any that was made before is kept."""
    run, pruned = (out / f"{data.name}-{start.stem}-{seed}{ending}" for ending in ("", "-pruned"))
    int8 = pruned / "best-int8.xml"
    if not (run / "report.html").is_file():
        yolov3.train(data, model=start, minutes=MINUTES, seed=seed, out=run)
    if not (pruned / "report.html").is_file():
        yolov3.prune(run, data, out=pruned)
    if not int8.is_file():
        yolov3.export(pruned, format="openvino", precision="int8", data=data, out=int8)
    return [run, pruned, int8]


def speedups(models: list[Path], paths: list[Path]) -> tuple[float, float]:
    """How much faster the pruned network is, and int8 from JPEG to boxes against float32."""
    before, after, int8 = map(yolov3.load, models)
    plain = yolov3.load(models[0], precision="fp32")
    inputs, *_ = [warm_up(each, paths) for each in (before, after, plain, int8)]
    seconds = median_seconds(
        lambda: list(map(before.engine, inputs)),
        lambda: list(map(after.engine, inputs)),
        lambda: list(map(plain.predict, paths)),
        lambda: list(map(int8.predict, paths)),
    )
    return seconds[0] / seconds[1], seconds[2] / seconds[3]


def main(start: Path = TINY, seed: int = 0, out: Path = Path("logs/pruning")) -> None:
    """Print test AP and speed before and after.

    Args:
        start: The weights to train from.
        out: Keeps the runs, so that a benchmark that was stopped goes on where it was.
    """
    figures = []
    for name in SETS:
        data = SHARED / "data" / name
        models = in_own_process(models_of, data, start, out, seed)
        aps = [yolov3.evaluate(each, data, split="test").ap for each in models]
        paths = [sample.image for sample in yolov3.load_dataset(data).splits["test"][:IMAGES]]
        figures.append([*aps, *speedups(models, paths)])
    before, after, int8, speedup, int8_speedup = mean = np.mean(figures, axis=0)
    met = speedup >= MIN_SPEEDUP and before - after <= MAX_LOSS
    met &= int8_speedup >= MIN_INT8_SPEEDUP and before - int8 <= MAX_INT8_LOSS
    rows = [
        [name, *(f"{ap:.3f}" for ap in each[:3]), *(f"{times:.2f}" for times in each[3:])]
        for name, each in zip([*SETS, "mean"], [*figures, mean.tolist()], strict=True)
    ]
    rows.append(
        ["target", "", f"-{MAX_LOSS}", f"-{MAX_INT8_LOSS}", str(MIN_SPEEDUP), str(MIN_INT8_SPEEDUP)]
    )
    report(["Data", "Test AP", "Pruned", "And int8", "× network", "× JPEG to boxes"], rows, met)


if __name__ == "__main__":
    cyclopts.run(main)
