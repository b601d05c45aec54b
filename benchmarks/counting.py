"""Counting errors beside supervision's LineZone and PolygonZone, behind each of `trackers`.

All get the same boxes, from seeded scenes with known counts. Install the peers as
`benchmarks.tracking` says. `--tune` searches again for the peers' best settings.
"""

import sys
import time
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import report
from tests.counting.counted_scenes import CLASSES, KINDS, RATES, SIZE, Scene, counted_scene
from tests.counting.scenes import scene
from utils.boxes import Array
from yolov3 import Detections, ObjectCounter, Tracker

TUNING_SEEDS, REPORTED_SEEDS = range(20), range(1000, 1060)
MAX_ERROR_RATIO = 0.5


class Peer(NamedTuple):
    """A tracker's settings, and those of the line and the zone behind it."""

    settings: Mapping[str, Any]
    line_seconds: float = 0
    """How long an object must be across the line, as `minimum_crossing_threshold`."""
    zone_seconds: float = 0
    """How long an id must have been out of the zone to enter it again."""


_AT_ONCE = {"minimum_consecutive_frames": 1}
_START, _HIGH = {"track_activation_threshold": 0.25}, {"high_conf_det_threshold": 0.25}
PEERS = {
    "SORT": Peer(_AT_ONCE | {"iou": 3}, 0.3, 1),
    "ByteTrack": Peer(_AT_ONCE | _START | {"iou": 1, "lost_track_buffer": 150}, 0.3, 0.3),
    "OCSORT": Peer(_AT_ONCE | _HIGH | {"iou": 3}, 0.3, 1),
    "BoTSORT": Peer(_AT_ONCE | _START | _HIGH | {"iou": 3, "lost_track_buffer": 60}, 0.3, 1),
    "CBIoU": Peer(
        _AT_ONCE
        | _START
        | {
            "buffer_ratio_first": 1.5,
            "buffer_ratio_second": 1,
            "minimum_iou_threshold_first_assoc": 0.3,
        },
        0.3,
        0.3,
    ),
}
_CHOICES: dict[str, Sequence[Any]] = {
    "track_activation_threshold": (0.25, 0.5),
    "high_conf_det_threshold": (0.25, 0.45),
    "minimum_consecutive_frames": (1, 2, 3),
    "iou": (0.3, 1, 2, 3, 5),  # BIoU's buffer
    "buffer_ratio_first": (0.7, 1.5, 3),
    "buffer_ratio_second": (1, 2, 4),
    "minimum_iou_threshold": (0.02, 0.1, 0.3),
    "minimum_iou_threshold_first_assoc": (0.05, 0.3),
    "minimum_iou_threshold_unconfirmed_assoc": (0.05,),
    "lost_track_buffer": (60, 150),
}


def ours(shown: Scene) -> Array:
    tracker, counter = Tracker(), ObjectCounter([shown.line], [shown.zone])
    for number, (boxes, scores, class_ids) in enumerate(shown.frames):
        found = Detections(boxes, scores, class_ids, CLASSES)
        counter.update(tracker.update(found, number / shown.rate, SIZE))
    counter.finish()
    totals = counter.totals
    return np.array([totals.of(kind, 0).total() for kind in ("forward", "backward", "enter")])


def peer_tracks(name: str, settings: Mapping[str, Any], shown: Scene) -> list[Any]:
    import supervision
    import trackers
    from trackers.utils.iou import BIoU

    options = {key: BIoU(value) if key == "iou" else value for key, value in settings.items()}
    tracker, tracks = getattr(trackers, f"{name}Tracker")(frame_rate=shown.rate, **options), []
    for boxes, scores, class_ids in shown.frames:
        found = tracker.update(supervision.Detections(boxes, None, scores, class_ids))
        tracks.append(found[found.tracker_id >= 0])
    return tracks


def peer_counts(tracks: Sequence[Any], shown: Scene, peer: Peer) -> Array:
    import supervision

    centre = [supervision.Position.CENTER]
    start, end = (supervision.Point(*point) for point in shown.line)
    line = supervision.LineZone(start, end, centre, max(1, round(peer.line_seconds * shown.rate)))
    zone = supervision.PolygonZone(shown.zone.astype(int), centre)
    entries, out_for = 0, dict[int, float]()
    for found in tracks:
        line.trigger(found)
        for track, is_inside in zip(found.tracker_id.tolist(), zone.trigger(found), strict=True):
            so_far = out_for.get(track, np.inf)
            entries += is_inside and so_far > peer.zone_seconds
            out_for[track] = 0 if is_inside else so_far + 1 / shown.rate
    return np.array([line.out_count, line.in_count, entries])


def error(counts: Array, truth: Array) -> float:
    """The sum of how far each count is off, as a percentage of the true counts."""
    return 100 * np.abs(counts - truth).sum() / truth.sum()


def tuned(name: str, scenes: Sequence[Scene]) -> Peer:
    """The best settings that a search finds, which changes one at a time from those in use."""
    import inspect

    import trackers

    truth = np.array([shown.counts for shown in scenes])

    def scored(peers: Sequence[Peer]) -> tuple[float, Peer]:
        tracks = [peer_tracks(name, peers[0].settings, shown) for shown in scenes]
        counts = (
            [peer_counts(*each, p) for each in zip(tracks, scenes, strict=True)] for p in peers
        )
        errors = [error(np.array(each), truth) for each in counts]
        return min(errors), peers[errors.index(min(errors))]

    least, best = scored([PEERS[name]])
    known = inspect.signature(getattr(trackers, f"{name}Tracker")).parameters
    for key in (key for key in _CHOICES if key in known):
        for value in _CHOICES[key]:
            score, peer = scored([best._replace(settings={**best.settings, key: value})])
            least, best = (score, peer) if score < least else (least, best)
    waits = product((0, 0.2, 0.3, 0.4, 0.6), (0.3, 1, 100))
    return scored([Peer(best.settings, *each) for each in waits])[1]


def milliseconds() -> float:
    """To track and count a frame with 100 objects, with a line and a zone."""
    shots = list(scene(0, objects=108, side=20))
    tracker, counter = Tracker(), ObjectCounter(["640,720,640,0"], ["200,200,500,200,500,500"])
    began = time.process_time()
    for shot in shots:
        found = Detections(shot.boxes, shot.scores, np.zeros(len(shot.scores), int), CLASSES)
        counter.update(tracker.update(found, shot.seconds, SIZE))
    return 1000 * (time.process_time() - began) / len(shots)


def main() -> None:
    if "--tune" in sys.argv:
        for name in PEERS:
            print(name, tuned(name, [counted_scene(seed, 15) for seed in TUNING_SEEDS]), flush=True)
        return
    seeds, scenes = np.array(REPORTED_SEEDS), list(map(counted_scene, REPORTED_SEEDS))
    truth, counts = np.array([shown.counts for shown in scenes]), [np.array([*map(ours, scenes)])]
    for name, peer in PEERS.items():
        each = [peer_counts(peer_tracks(name, peer.settings, s), s, peer) for s in scenes]
        counts.append(np.array(each))
    parts: dict[str, Any] = {
        **{kind.capitalize(): seeds % len(KINDS) == i for i, kind in enumerate(KINDS)},
        **{f"{rate} frames a second": seeds % len(RATES) == i for i, rate in enumerate(RATES)},
        "No thin zone, no line near an edge": [not shown.is_awkward for shown in scenes],
        "Lines": np.s_[:, :2],
        "Zones": np.s_[:, 2],
        "All": np.s_[:],
    }
    rows: list[list[object]] = [
        [name, truth[part].sum(), *(f"{error(each[part], truth[part]):.1f}" for each in counts)]
        for name, part in parts.items()
    ]
    own, *others = (error(each, truth) for each in counts)
    print(f"Tracking and counting 100 objects takes {milliseconds():.2f} ms a frame.")
    met = own <= MAX_ERROR_RATIO * min(others)
    report(["Error, %", "True count", "Ours", *PEERS], rows, met)


if __name__ == "__main__":
    main()
