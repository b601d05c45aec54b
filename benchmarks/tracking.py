"""The tracker beside those of the `trackers` package, on the same detections, scored by TrackEval.

Both bring OpenCV's other build, so keep them apart:
pip install --no-deps --target peers trackers trackeval pydeprecate, and set PYTHONPATH=peers.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.common import SHARED, report
from tests.counting.scenes import SIZE, Shot, scene
from utils.boxes import Array, Size, iou
from yolov3 import Detections, Tracker

RATE, SEEDS, MAX_MILLISECONDS = 25, range(100, 103), 2
Follower = Callable[[Shot], tuple[Array, Array]]
"""From a frame to ids and their boxes."""


def mot_sequence(name: str) -> list[Shot]:
    folder = SHARED / "reference/tracking" / name
    truth, found = (np.loadtxt(folder / f"{each}.txt", delimiter=",") for each in ("gt", "det"))
    for rows in (truth, found):
        rows[:, 4:6] += rows[:, 2:4]
    shots = []
    for frame in range(1, int(truth[:, 0].max()) + 1):
        true, seen = truth[truth[:, 0] == frame], found[found[:, 0] == frame].astype(np.float32)
        shots.append(Shot(frame / RATE, true[:, 1], true[:, 2:6], seen[:, 2:6], seen[:, 6]))
    return shots


def ours(size: Size = SIZE) -> Follower:
    tracker = Tracker()

    def follow(shot: Shot) -> tuple[Array, Array]:
        classes = np.zeros(len(shot.scores), int)
        found = Detections(shot.boxes, shot.scores, classes, ("object",))
        found = tracker.update(found, shot.seconds, size)
        return np.asarray(found.track_ids), found.boxes

    return follow


def peer(name: str) -> Follower:
    import supervision
    import trackers

    tracker = getattr(trackers, name)(frame_rate=RATE)

    def follow(shot: Shot) -> tuple[Array, Array]:
        given = supervision.Detections(shot.boxes, confidence=shot.scores)
        found = tracker.update(given, timestamp=shot.seconds)
        return found.tracker_id[found.tracker_id >= 0], found.xyxy[found.tracker_id >= 0]

    return follow


def scores(start: Callable[[], Follower], sequences: Sequence[list[Shot]]) -> Array:
    """HOTA, IDF1 and MOTA over all the sequences together."""
    from trackeval.metrics import CLEAR, HOTA, Identity

    def renumbered(ids: Sequence[Array]) -> tuple[list[Array], int]:
        known = np.unique(np.concatenate(ids))
        return [np.searchsorted(known, each) for each in ids], len(known)

    inputs = []
    for shots in sequences:
        ids, boxes = zip(*map(start(), shots), strict=True)
        data: dict[str, object] = {"num_timesteps": len(shots)}
        for side, each in ("gt", [shot.true_ids for shot in shots]), ("tracker", list(ids)):
            data[f"{side}_ids"], data[f"num_{side}_ids"] = renumbered(each)
            data[f"num_{side}_dets"] = sum(map(len, each))
        data["similarity_scores"] = list(map(iou, (shot.true_boxes for shot in shots), boxes))
        inputs.append(data)
    quiet = {"PRINT_CONFIG": False}
    metrics = {"HOTA": HOTA(), "IDF1": Identity(quiet), "MOTA": CLEAR(quiet)}
    return 100 * np.array(
        [
            np.mean(
                metric.combine_sequences(dict(enumerate(map(metric.eval_sequence, inputs))))[name]
            )
            for name, metric in metrics.items()
        ]
    )


def milliseconds(start: Callable[[], Follower]) -> float:
    """For a frame with 100 objects."""
    shots, follow = list(scene(0, objects=108, side=20)), start()
    began = time.perf_counter()
    for shot in shots:
        follow(shot)
    return 1000 * (time.perf_counter() - began) / len(shots)


def suites(seeds: Sequence[int] = SEEDS) -> Iterator[tuple[str, list[list[Shot]]]]:
    yield "TUD", [mot_sequence("TUD-Campus"), mot_sequence("TUD-Stadtmitte")]
    yield "Crossings", [list(scene(seed, objects=25)) for seed in seeds]
    yield "Gaps", [list(scene(seed, gaps=0.3)) for seed in seeds]
    yield "Uneven times", [list(scene(seed, uneven=True)) for seed in seeds]
    yield "Four frames a second", [list(scene(seed, rate=4, frames=100)) for seed in seeds]


def main() -> None:
    starts: dict[str, Callable[[], Follower]] = {"Ours": ours}
    starts |= {name: partial(peer, f"{name}Tracker") for name in ("SORT", "ByteTrack", "OCSORT")}
    rows, met = [], True
    for name, sequences in suites():
        own, *others = figures = [scores(start, sequences) for start in starts.values()]
        rows.append([name, *(" / ".join(f"{x:.1f}" for x in each) for each in figures)])
        hota, idf1, mota = own >= np.max(others, axis=0)
        met &= (hota or idf1) and mota
    times = list(map(milliseconds, starts.values()))
    rows.append(["ms for 100 objects", *(f"{each:.2f}" for each in times)])
    report(["HOTA / IDF1 / MOTA", *starts], rows, met and times[0] < MAX_MILLISECONDS)


if __name__ == "__main__":
    main()
