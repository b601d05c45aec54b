from collections import Counter

import numpy as np
import pytest

from tests.counting.helpers import SIZE, box_at, detected
from tests.counting.scenes import scene
from utils.boxes import iou
from yolov3 import Detections, Tracker, UserError


def step(tracker, seconds, *found):
    """From (x, score, class id) for each box to (track id, class id) for each tracked one."""
    rows = [box_at(x, score=score, class_id=class_id) for x, score, class_id in found]
    tracked = tracker.update(detected(rows), seconds, SIZE)
    return list(zip(tracked.track_ids.tolist(), tracked.class_ids.tolist(), strict=True))


@pytest.mark.parametrize("settings", [{}, {"gaps": 0.2}, {"uneven": True}, {"rate": 5}], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_an_object_mostly_keeps_one_id_that_no_other_has(seed, settings):
    tracker, pairs, objects = Tracker(), Counter(), 0
    for shot in scene(seed, frames=120, **settings):
        found = Detections(shot.boxes, shot.scores, 0 * shot.scores, ["object"])
        found = tracker.update(found, shot.seconds, SIZE)
        ids = found.track_ids
        assert len(set(ids)) == len(ids) == len(np.unique(found.boxes, axis=0))
        nearest = iou(found.boxes, shot.true_boxes).argmax(axis=1)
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


@pytest.mark.parametrize("rate", [10, 100])
@pytest.mark.parametrize(("hidden", "track"), [(1, 1), (2, 2)])
def test_a_gap_is_judged_by_its_seconds(rate, hidden, track):
    tracker = Tracker()
    for seconds in np.arange(0, 2 + hidden, 1 / rate):
        last = step(
            tracker, seconds, *([] if 1 < seconds < 1 + hidden else [(50 + 100 * seconds, 0.9, 0)])
        )
    assert last == [(track, 0)]


def test_a_thrown_ball_keeps_its_id():
    tracker, ids = Tracker(), set()
    for seconds in np.arange(18) / 15:
        found = detected([box_at(50 + 300 * seconds, 600 - 400 * np.sin(2.5 * seconds), 30)])
        ids.update(tracker.update(found, seconds, SIZE).track_ids)
    assert ids == {1}


def test_each_class_may_have_its_own_threshold():
    tracker = Tracker({"car": 0.6, "vest": 0.12})
    assert step(tracker, 0, (50, 0.5, 0), (200, 0.3, 1), (400, 0.15, 2)) == [(1, 1), (2, 2)]


def test_another_detector_may_give_lists_nothing_or_unsound_boxes():
    tracker, boxes = Tracker(), [[9, 9, 50, 50], [70, 9, 70, 50], [np.nan, 9, 50, 50]]
    found = tracker.update(Detections(boxes, [0.9] * 3, [0.0] * 3, ["a"]), 5, SIZE)
    assert (found.track_ids.tolist(), found.seconds, found.image_size) == ([1], 5, SIZE)
    assert len(tracker.update(Detections([], [], [], ["a"]), 5, SIZE)) == 0  # a repeated time


@pytest.mark.parametrize(
    ("class_id", "seconds", "size", "message"),
    [(0, 2, None, "image_size"), (0, 0.5, SIZE, "a new Tracker"), (3, 2, SIZE, "Class ids")],
)
def test_a_wrong_call_gets_a_message(class_id, seconds, size, message):
    step(tracker := Tracker(), 1)
    with pytest.raises(UserError, match=message):
        tracker.update(detected([box_at(50, class_id=class_id)]), seconds, size)
