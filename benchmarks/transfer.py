"""Trains on real data sets for a fixed time with no other option, beside an earlier commit."""

import subprocess
import sys
from pathlib import Path

import cyclopts
import numpy as np

import yolov3
from benchmarks.common import ROOT, SHARED, report

SETS = ("bccd", "raccoon", "aquarium", "cards", "thermal")
FEW, HOUR = "raccoon-20", "aquarium-hour"
MINUTES = dict.fromkeys(SETS, 10) | {FEW: 3, HOUR: 60}
EARLIER = "a0a5568"
_MIN_MEAN_GAIN, _MAX_LOSS, _MIN_THERMAL_GAIN = 0.08, 0.01, 0.15
_MIN_AP50, _MIN_AP = {"aquarium": 0.62, FEW: 0.92, HOUR: 0.75}, {FEW: 0.48}


def checkout(commit: str, out: Path) -> Path:
    """A commit's files, in a folder of their own."""
    (tree := out / commit).mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    return tree


def training_data(name: str, out: Path) -> Path:
    data = SHARED / "data" / name.partition("-")[0]
    if name != FEW:
        return data
    (few := out / FEW).mkdir(exist_ok=True)
    for sample in yolov3.load_dataset(data).splits["train"][:20]:
        for path in (sample.image, data / "annotations" / f"{sample.image.stem}.xml"):
            (few / path.name).write_bytes(path.read_bytes())
    return few


def trained_scores(tree: Path, name: str, run: Path, split: str, *options: str) -> list[float]:
    """AP and AP50 of a run by some tree's train.py. A run that has finished is only scored."""
    if not (run / "report.html").is_file():
        command = [sys.executable, tree / "train.py", training_data(name, run.parent), *options]
        command += ["--minutes", str(MINUTES[name]), "--out", run]
        # In the folder of the weights, so that they are not downloaded.
        subprocess.run(list(map(str, command)), cwd=SHARED / "darknet", check=True)
    scores = yolov3.evaluate(run, SHARED / "data" / name.partition("-")[0], split=split)
    return [scores.ap, scores.ap50]


def main(
    *data: str, seeds: str = "0,1", split: str = "test", out: Path = Path("logs/transfer")
) -> None:
    """Print each set's mean over the seeds, and the targets.

    Args:
        data: Default: the five sets, raccoon-20 (its first 20 images) and aquarium-hour.
        out: Keeps the runs, so that a benchmark that was stopped goes on where it was.
    """
    out = out.resolve()
    earlier = checkout(EARLIER, out)

    def mean_scores(tree: Path, name: str, label: str, *options: str) -> np.ndarray:
        runs = {
            k: out / f"{name}-{label}-{k}" for k in seeds.split(",")[: 1 if name == HOUR else None]
        }
        return np.mean(
            [trained_scores(tree, name, runs[k], split, "--seed", k, *options) for k in runs], 0
        )

    rows, gains, met = [], [], True
    for name in data or MINUTES:
        now, before = mean_scores(ROOT, name, "now"), None
        least = np.array([_MIN_AP.get(name, 0.0), _MIN_AP50.get(name, 0.0)])
        if name in SETS:
            before = mean_scores(earlier, name, EARLIER, "--model", "yolov3-tiny")
            gains.append(now[0] - before[0])
            least[0] = before[0] - _MAX_LOSS
            if name == "thermal":
                least[1] = before[1] + _MIN_THERMAL_GAIN
        met &= bool((now >= least).all())
        steps = [_mean_steps(out, name, label) for label in ("now", EARLIER)[: 1 + (name in SETS)]]
        rows.append([name, MINUTES[name], *map(_pair, (now, before, least)), " / ".join(steps)])
    if len(gains) == len(SETS):
        met &= bool(np.mean(gains) >= _MIN_MEAN_GAIN)
        rows.append(
            ["mean gain in AP", "", f"{np.mean(gains):+.3f}", "", f"{_MIN_MEAN_GAIN:+}", ""]
        )
    report(["Data", "Minutes", "AP / AP50", EARLIER, "Target", "Steps, now / then"], rows, met)


def _mean_steps(out: Path, name: str, label: str) -> str:
    records = (yolov3.Run(run).read_record() for run in out.glob(f"{name}-{label}-*/"))
    return f"{np.mean([record['schedule']['steps'] for record in records]):,.0f}"


def _pair(scores: np.ndarray | None) -> str:
    return "" if scores is None else " / ".join(f"{each:.3f}" if each else "-" for each in scores)


if __name__ == "__main__":
    cyclopts.run(main)
