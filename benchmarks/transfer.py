"""Trains on real data sets for a fixed time with no other option, beside two peers.

The peers are release 0.5.0, which starts from tiny, and Ultralytics' YOLO11n: see `yolo11n.py`.
"""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cyclopts
import numpy as np

import yolov3
from benchmarks import yolo11n
from benchmarks.common import ROOT, SHARED, Timing, report
from utils.boxes import Array
from yolov3.support.messages import table

SETS = ("bccd", "raccoon", "aquarium", "cards", "thermal")
FEW, HOUR = "raccoon-20", "aquarium-hour"
MINUTES, SHORT_MINUTES = dict.fromkeys(SETS, 10) | {FEW: 3, HOUR: 60}, 3
EARLIER = "424ac3a"
PEER_SETTINGS = {str(size): yolo11n.FOR_A_CPU | {"imgsz": size} for size in (320, 416, 640)}
_MIN_MEAN_GAIN, _MIN_SPEEDUP = 0.12, 2
_MIN_AP = {FEW: 0.58}
_MIN_AP50 = {"raccoon": 0.96, "cards": 0.96, "bccd": 0.91, "aquarium": 0.75, FEW: 0.95, HOUR: 0.82}


def checkout(commit: str, out: Path) -> Path:
    """A commit's files, in a folder of their own."""
    tree = out / commit
    tree.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    return tree


def whole_set(name: str) -> Path:
    return SHARED / "data" / name.partition("-")[0]


def training_data(name: str, out: Path) -> Path:
    data = whole_set(name)
    if name != FEW:
        return data
    few = out / FEW
    few.mkdir(exist_ok=True)
    for sample in yolov3.load_dataset(data).splits["train"][:20]:
        for path in (sample.image, data / "annotations" / f"{sample.image.stem}.xml"):
            (few / path.name).write_bytes(path.read_bytes())
    return few


def trained(tree: Path, name: str, run: Path, minutes: float, seed: int = 0) -> Path:
    """Run some tree's train.py, unless that run has finished before."""
    starts = run.parent / "model_data"  # so that no weights are downloaded
    starts.mkdir(parents=True, exist_ok=True)
    for weights in (SHARED / "darknet/yolov3-tiny.weights", SHARED / "yolox/yolox_nano.onnx"):
        if not (starts / weights.name).exists():
            (starts / weights.name).symlink_to(weights)
    if not (run / "report.html").is_file():
        command = [sys.executable, tree / "train.py", training_data(name, run.parent)]
        command += ["--minutes", str(minutes), "--seed", str(seed), "--out", run]
        subprocess.run(list(map(str, command)), cwd=run.parent, stdout=2, check=True)
    return run


@dataclass(frozen=True)
class Contest:
    """Makes runs in a folder, and gives their AP and AP50 as means over the seeds."""

    out: Path
    seeds: Sequence[int]
    split: str
    peer_settings: Sequence[str]

    def ours(self, name: str, label: str = "now") -> Array:
        tree = checkout(EARLIER, self.out) if label == EARLIER else ROOT
        minutes = SHORT_MINUTES if label == "short" else MINUTES[name]
        runs = (
            trained(tree, name, self.out / f"{name}-{label}-{seed}", minutes, seed)
            for seed in self.seeds[: 1 if name == HOUR else None]
        )
        return _means([yolov3.evaluate(run, whole_set(name), split=self.split) for run in runs])

    def peer_runs(self, name: str) -> list[yolo11n.PeerRun]:
        """YOLO11n for each seed, with the settings whose first seed validates best."""

        def run(settings: str, seed: int = self.seeds[0]) -> yolo11n.PeerRun:
            out = self.out / f"{name}-yolo11n-{settings}-{seed}"
            return yolo11n.fine_tune(
                whole_set(name), MINUTES[name], out, PEER_SETTINGS[settings], seed
            )

        entries = [each.rpartition("=") for each in self.peer_settings]
        own, common = ([each for key, _, each in entries if key == wanted] for wanted in (name, ""))
        best = max(
            own or common, key=lambda each: yolo11n.scores(run(each), whole_set(name), "val").ap
        )
        return [run(best, seed) for seed in self.seeds]


def race(model: Path, peer: yolo11n.PeerRun, data: Path, split: str) -> tuple[float, list[str]]:
    """How many times as fast as YOLO11n our model is once shrunk, and a table's cells.

    Our input shrinks for as long as its validation AP is at least YOLO11n's. A model that is less
    accurate to begin with keeps its size.
    """
    own_size = size = max(yolov3.load(model).info.size)
    bar = yolo11n.scores(peer, data, "val").ap
    while size > 32 and yolov3.evaluate(model, data, split="val", size=size - 32).ap >= bar:
        size -= 32
    peer_timing = yolo11n.time_peer(peer, data)
    timings = {side: yolo11n.time_ours(model, data, side) for side in {own_size, size}}
    cells = {
        side: _cell(side, yolov3.evaluate(model, data, split=split, size=side), timing)
        for side, timing in timings.items()
    }
    peer_cell = _cell(peer.size, yolo11n.scores(peer, data, split), peer_timing)
    speedup = peer_timing.one_a_call / timings[size].one_a_call
    return speedup, [peer_cell, cells[own_size], cells[size]]


def main(
    *data: str,
    seeds: str = "0,1",
    split: str = "test",
    beside: str = "earlier,yolo11n,short",
    peer_settings: str = ",".join(PEER_SETTINGS),
    out: Path = Path("logs/transfer"),
) -> None:
    """Print each set's AP / AP50 as a mean over the seeds, and the targets. It takes ten hours.

    Args:
        data: Default: the five sets, raccoon-20 (its first 20 images) and aquarium-hour.
        beside: What to compare with: release 0.5.0, YOLO11n, and our own run of three minutes.
        peer_settings: The settings to try for YOLO11n. Validation chooses among them for each set.
            An entry such as thermal=640 takes their place for one set.
        out: Keeps the runs, so that a benchmark that was stopped goes on where it was.
    """
    numbers = [int(seed) for seed in seeds.split(",")]
    contest = Contest(out.resolve(), numbers, split, peer_settings.split(","))
    scores: dict[str, dict[str, Array]] = {}
    speedups, timings, met = [], {}, True
    for name in data or MINUTES:
        own = scores[name] = {"now": contest.ours(name)}
        own["target"] = np.array([_MIN_AP.get(name, 0), _MIN_AP50.get(name, 0)])
        met &= bool((own["now"] >= own["target"]).all())
        if name in SETS and "earlier" in beside:
            own[EARLIER] = contest.ours(name, EARLIER)
        if name in SETS and "short" in beside:
            own["short"] = contest.ours(name, "short")
        if name in SETS and "yolo11n" in beside:
            runs = contest.peer_runs(name)
            own["yolo11n"] = _means([yolo11n.scores(run, whole_set(name), split) for run in runs])
            met &= bool(own["now"][0] > own["yolo11n"][0])
            model = contest.out / f"{name}-now-{numbers[0]}"
            speedup, timings[name] = race(model, runs[0], whole_set(name), split)
            speedups.append(speedup)

    if scores.keys() >= set(SETS):
        labels = scores[SETS[0]].keys() - {"target"}
        mean = {label: np.mean([scores[name][label] for name in SETS], 0) for label in labels}
        if EARLIER in mean:
            mean["target"] = np.array([mean[EARLIER][0] + _MIN_MEAN_GAIN, 0])
            met &= bool(mean["now"][0] >= mean["target"][0])
        if {"short", "yolo11n"} <= labels:
            met &= bool(mean["short"][0] >= mean["yolo11n"][0])
        if speedups:
            met &= bool(np.mean(speedups) >= _MIN_SPEEDUP)
        scores["mean"] = mean
    columns = {"now": "Ours", "target": "Target", "short": "Ours in 3 minutes"}
    columns |= {EARLIER: "Release 0.5.0", "yolo11n": "YOLO11n"}
    rows = [
        [name, *(_pair(own.get(label, ())) for label in columns)] for name, own in scores.items()
    ]
    if timings:
        header = ["Size, AP, ms to boxes (network)", "YOLO11n", "Ours", "Ours, shrunk"]
        print(table([header, *([name, *cells] for name, cells in timings.items())]))
        print(f"Shrunk, ours is {np.mean(speedups):.2f}× as fast (target {_MIN_SPEEDUP}×).\n")
    report(["AP / AP50", *columns.values()], rows, met)


def _cell(size: int, scores: yolov3.Scores, timing: Timing) -> str:
    return f"{size}, {scores.ap:.3f}, {1000 * timing.one_a_call:.1f} ({1000 * timing.network:.1f})"


def _means(scores: Sequence[yolov3.Scores]) -> Array:
    return np.mean([(each.ap, each.ap50) for each in scores], axis=0)


def _pair(scores: Array | Sequence[float]) -> str:
    return " / ".join(f"{each:.3f}" if each else "-" for each in scores)


if __name__ == "__main__":
    cyclopts.run(main)
