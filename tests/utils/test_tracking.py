from collections import Counter

import numpy as np
import pytest

from tests.utils.scenes import scene
from utils.boxes import as_boxes, iou
from utils.regions import Line, Zone
from utils.tracking import Tracker


def box_at(x, y=50, side=40):
    return [x - side / 2, y - side / 2, x + side / 2, y + side / 2]


def step(tracker, seconds, *found):
    """From (x, score, class id) for each box to (track id, class id) for each tracked one."""
    xs, scores, class_ids = np.reshape(found, (-1, 3)).T
    tracked = tracker.update(
        as_boxes(list(map(box_at, xs))), scores, class_ids.astype(int), seconds
    )
    return list(zip(tracked.track_ids.tolist(), tracked.class_ids.tolist(), strict=True))


@pytest.mark.parametrize("settings", [{}, {"gaps": 0.2}, {"uneven": True}, {"rate": 5}], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_an_object_mostly_keeps_one_id_that_no_other_has(seed, settings):
    tracker, pairs, objects = Tracker(), Counter(), 0
    for shot in scene(seed, frames=120, **settings):
        rows, ids, _ = tracker.update(
            shot.boxes, shot.scores, 0 * shot.scores.astype(int), shot.seconds
        )
        assert len(set(ids)) == len(ids) == len(set(rows))
        nearest = iou(shot.boxes[rows], shot.true_boxes).argmax(axis=1)
        pairs.update(zip(shot.true_ids[nearest], ids, strict=True))
        objects += len(shot.true_ids)
    one_to_one = {}
    for (true_id, track), times in pairs.most_common():
        if not any(true_id == a or track == b for a, b in one_to_one):
            one_to_one[true_id, track] = times
    assert sum(one_to_one.values()) > max(0.88 * pairs.total(), 0.7 * objects)


def test_a_flickering_class_is_voted_on_and_a_second_label_is_no_object():
    tracker = Tracker()
    assert step(tracker, 0, (50, 0.9, 1), (50, 0.5, 2)) == [(1, 1)]
    assert step(tracker, 0.1, (52, 0.6, 2)) == [(1, 1)]
    assert step(tracker, 0.2, (54, 0.6, 2)) == [(1, 2)]


def test_a_faint_box_continues_a_track_but_starts_none():
    tracker = Tracker()
    step(tracker, 0, (50, 0.9, 0))
    for frame in range(1, 60):
        assert step(tracker, frame / 10, (50, 0.15, 0), (200, 0.2, 0)) == [(1, 0)]


def test_one_stray_box_is_no_object():
    tracker = Tracker()
    assert [step(tracker, 0), step(tracker, 0.1, (50, 0.99, 0)), step(tracker, 0.2)] == [[]] * 3
    assert not tracker.alive


@pytest.mark.parametrize("rate", [10, 100])
@pytest.mark.parametrize(("hidden", "track"), [(1, 1), (2, 2)])
def test_a_gap_is_judged_by_its_seconds(rate, hidden, track):
    tracker = Tracker()
    for seconds in np.arange(0, 2 + hidden, 1 / rate):
        last = step(
            tracker, seconds, *([] if 1 < seconds < 1 + hidden else [(100 * seconds, 0.9, 0)])
        )
    assert last == [(track, 0)]


def crossings(line, points):
    events = [line.update(1, box_at(*point), seconds) for seconds, point in enumerate(points)]
    return [event[0] for event in (*events, line.end(1)) if event]


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(50, y) for y in (0, 49, 52, 48, 53, 47, 51, 100)], ["forward"]),
        ([(50, y) for y in (100, 52, 48, 52, 100)], []),
        ([(50, y) for y in (100, 0, 100)], ["backward", "forward"]),
        ([(50, y) for y in (48, 52, 49, 53)], []),
        ([(50, 0), (50, 53)], ["forward"]),
        ([(150, 0), (150, 100), (50, 100)], []),
        ([(150, 0), (150, 100), (50, 100), (50, 0)], ["backward"]),
    ],
)
def test_a_line_counts_a_crossing_once_and_only_between_its_ends(points, expected):
    assert crossings(Line((0, 50), (100, 50)), points) == expected
    opposite = {"forward": "backward", "backward": "forward"}
    assert crossings(Line((100, 50), (0, 50)), points) == [opposite[each] for each in expected]


@pytest.mark.parametrize("seed", range(5))
def test_net_crossings_are_the_change_of_side(seed):
    ys = np.append(0, 50 + np.random.default_rng(seed).normal(0, 6, 200).cumsum() % 60 - 30)
    ways = Counter(crossings(Line((0, 50), (100, 50)), [(50, y) for y in ys]))
    assert ways["forward"] - ways["backward"] == (ys[-1] > 50)


def test_a_zone_may_be_concave_and_its_edge_does_not_flicker():
    zone = Zone([(0, 0), (100, 0), (100, 100), (50, 20), (0, 100)])
    assert not zone.holds(box_at(50, 80))
    entries = [zone.enters(1, box_at(x, 10), t) for t, x in enumerate([120, 99, 102, 98])]
    assert entries == [False, True, False, False]
    assert [zone.leaves(1, box_at(x, 10), 9) for x in (102, 120, 120)] == [None, 8, None]
