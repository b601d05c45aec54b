import gc
import json
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from tests.counting.counted_scenes import CLASSES, counted_scene
from tests.counting.helpers import SIZE, box_at, counted, detected
from yolov3 import Detections, ObjectCounter, Tracker, UserError

LINE = [(640, 720, 640, 0)]
ZONE = [(500, 200, 800, 200, 800, 500, 500, 500)]


def along(times, xs, **box):
    return lambda seconds: [box_at(np.interp(seconds, times, xs), **box)]


def test_a_crossing_before_the_track_is_reported_counts():
    def rows_at(seconds):
        return [box_at(590 + 100 * seconds, score=0.15 if seconds < 0.9 else 0.4)] * (seconds > 0)

    (event,) = counted(rows_at, 2, lines=LINE).events
    assert (event.kind, event.seconds) == ("forward", pytest.approx(0.5))


@pytest.mark.parametrize("rate", [3, 10, 30])
@pytest.mark.parametrize("sides_a_frame", [1.6, 3, 6])
def test_small_fast_objects_are_each_counted(sides_a_frame, rate):
    def rows_at(seconds):
        return [
            box_at(20 * sides_a_frame * (seconds * rate - 9 * i), 99 * i, 20) for i in (1, 2, 3)
        ]

    totals = counted(rows_at, 70 / rate, rate, jitter=0.5, lines=LINE).totals
    assert totals.objects == totals.of("forward", 0) == {"car": 3}


@pytest.mark.parametrize("start", range(0, 60, 12))
@pytest.mark.parametrize("width", [2, 30])
def test_a_thin_zone_is_not_jumped(width, start):
    zone = [(600, 0, 600 + width, 0, 600 + width, 720, 600, 720)]
    result = counted(along([0, 1], [start + 300, start + 900], width=120), 1, jitter=2, zones=zone)
    assert result.kinds == ["enter", "leave"]
    assert result.events[1].stayed == pytest.approx(width / 600, abs=0.01)


@pytest.mark.parametrize("position", ["centre", "feet"])
@pytest.mark.parametrize(("rate", "speed"), [(5, 80), (20, 400), (3, 200)])
@pytest.mark.parametrize("way", [(1, 0), (-1, 0), (0, 1), (0, -1)], ids=str)
def test_lines_near_the_edges_count_what_drives_in_and_out(way, rate, speed, position):
    half = np.abs(way) @ SIZE / 2
    lines = [(10, 720, 10, 0), (1270, 720, 1270, 0), (0, 10, 1280, 10), (0, 710, 1280, 710)]

    def rows_at(seconds):
        gone = speed * seconds - half - 100
        return [box_at(640 + way[0] * gone, 360 + way[1] * gone, 100)]

    seconds = (2 * half + 200) / speed + 1
    result = counted(rows_at, seconds, rate, 1, lines=lines, position=position)
    assert result.kinds == ["forward" if sum(way) > 0 else "backward"] * 2


def test_walking_along_an_edge_crosses_no_line_beside_it():
    def rows_at(seconds):
        return [box_at(300 + 100 * seconds, 650, 60, 200)] * (1 < seconds < 4)

    assert not counted(rows_at, 6, jitter=2, lines=[(0, 700, 1280, 700)]).events


@pytest.mark.parametrize(("hidden", "lorry_is_seen"), [(3, False), (20, False), (90, True)])
def test_a_parked_car_that_is_hidden_is_one_stay(hidden, lorry_is_seen):
    def rows_at(seconds):
        # Less and less of it shows, and later more and more.
        shown = float(np.interp(seconds, [4, 5, 5 + hidden, 6 + hidden], [1, 0, 0, 1]))
        lorry = [box_at(640, 620, 500, 600, class_id=1)] * (lorry_is_seen and shown < 1)
        return [[550, 310, 550 + 180 * shown, 410, 0.85, 0]] * (shown > 0.3) + lorry

    result = counted(rows_at, hidden + 10, 5, jitter=2, zones=ZONE)
    assert (result.totals.objects["car"], result.kinds) == (1, ["enter", "inside"])
    assert result.events[1].stayed == pytest.approx(hidden + 9.8)


@pytest.mark.parametrize(("lorries", "kind"), [(0, "leave"), (1, "inside")])
def test_what_is_hidden_as_the_video_ends_is_still_inside(lorries, kind):
    lorry = [box_at(640, 620, 500, 600, class_id=1)] * lorries
    result = counted(lambda seconds: [box_at(640, 400)] if seconds < 2 else lorry, 5, zones=ZONE)
    assert result.kinds == ["enter", kind]


def test_the_next_to_arrive_is_not_the_one_that_vanished_there():
    def rows_at(seconds):
        return [box_at(640)] if seconds < 3 else along([3, 7], [240, 640])(seconds)

    totals = counted(rows_at, 10, zones=ZONE).totals
    assert totals.objects == {"car": 2}
    assert totals.to_dict()["zones"][0]["most_inside"] == 1


@pytest.mark.parametrize(
    ("cars", "shake", "rate"), [(1, 10, 25), (3, 20, 10), (12, 10, 25), (40, 30, 5), (12, 25, 30)]
)
def test_parked_cars_under_a_shaking_camera_are_counted_once(cars, shake, rate):
    rng = np.random.default_rng(cars)
    places = rng.permutation(np.mgrid[100:1200:70, 100:650:70].reshape(2, -1).T)[:cars]

    def rows_at(_):
        return [box_at(x, y, 40, 30) for x, y in places + rng.uniform(-shake, shake, 2)]

    line = [(places[0, 0], 720, places[0, 0], 0)]
    result = counted(rows_at, 100 / rate, rate, jitter=0.7, lines=line)
    assert (result.totals.objects, result.events) == ({"car": cars}, [])


@pytest.mark.parametrize("rate", [3, 10, 30])
@pytest.mark.parametrize("seed", range(2))
def test_a_box_that_jitters_on_a_boundary_enters_once_and_crosses_nothing(seed, rate):
    rng = np.random.default_rng(seed)
    result = counted(
        lambda _: [box_at(*rng.normal((500, 360), 1.5), 20)],
        30,
        rate,
        lines=[(500, 720, 500, 0)],
        zones=ZONE,
    )
    assert result.kinds == ["enter", "inside"]


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(x, 360) for x in (560, 639, 642, 638, 643, 637, 641, 720)], ["forward"]),
        ([(720, 360), (560, 360), (720, 360)], ["backward", "forward"]),
        ([(x, 360) for x in (638, 642, 639, 643)], []),
        ([(560, 360), (643, 360)], ["forward"]),
        ([(560, 200), (720, 200), (720, 360)], []),
        ([(560, 200), (720, 200), (720, 360), (560, 360)], ["backward"]),
    ],
)
def test_a_line_counts_a_crossing_once_and_only_between_its_ends(points, expected):
    def rows_at(seconds):
        x, y = (np.interp(seconds, range(len(points)), each) for each in np.transpose(points))
        return [box_at(x, y, 80)]

    opposite = {"forward": "backward", "backward": "forward"}
    result = counted(rows_at, len(points), lines=[(640, 420, 640, 300), (640, 300, 640, 420)])
    assert result.kinds == [kind for each in expected for kind in (each, opposite[each])]


@pytest.mark.parametrize("rate", [3, 10, 30])
@pytest.mark.parametrize("speed", [15, 60, 300])
def test_an_event_arrives_within_half_a_second_or_two_frames(speed, rate):
    zone, start = [(600, 200, 680, 200, 680, 500, 600, 500)], 540 - speed
    result = counted(
        lambda seconds: [box_at(start + speed * seconds, 360, 100, 200)],
        2 + 180 / speed,
        rate,
        jitter=1,
        lines=LINE,
        zones=zone,
    )
    assert result.kinds == ["enter", "forward", "leave"]
    late = result.arrivals - (np.array([600, 640, 680]) - start) / speed
    assert late.max() <= max(0.5, 2 / rate)


def test_stays_are_by_class_and_the_end_of_the_video_is_no_leaving():
    def rows_at(seconds):
        passing = box_at(400 + 150 * seconds, 250)
        return [passing, box_at(640, 400, 60, 150), box_at(640, 390, 50, 60, class_id=2)]

    result = counted(rows_at, 6, zones={"yard": ZONE[0]}, stay=3)
    assert Counter(result.kinds) == {"enter": 3, "leave": 1, "stay": 2, "inside": 2}
    stays = [event for event in result.events if event.kind == "stay"]
    assert {(e.name, e.seconds, e.stayed, e.inside) for e in stays} == {("yard", 3, 3, 2)}
    assert stays[0].occupancy == {"car": 1, "vest": 1}
    (zone,) = result.totals.to_dict()["zones"]
    assert (zone["inside"], zone["mean_seconds"]) == ({"car": 1, "vest": 1}, 2)
    assert zone["by_class"] == {
        "car": {"most_inside": 2, "mean_seconds": 2, "longest_seconds": 5.9},
        "vest": {"most_inside": 1, "mean_seconds": None, "longest_seconds": 5.9},
    }


@pytest.mark.parametrize("y", [500, 650])
def test_feet_count_on_a_floor_and_the_other_position_is_suggested(y, capsys):
    floor, person = [(400, 560, 900, 560, 900, 719, 400, 719)], [box_at(640, y - 100, 100, 400)]
    assert not counted(lambda _: person, 2, jitter=1, zones=floor).events
    assert "Nothing was counted at zone 1" in capsys.readouterr().err
    result = counted(lambda _: person, 2, jitter=1, zones=floor, position="feet")
    assert (result.kinds, capsys.readouterr().err) == (["enter", "inside"], "")


def test_a_zone_may_be_concave_and_counts_in_a_still_image():
    counter = ObjectCounter(zones=[(0, 0, 400, 0, 400, 400, 200, 80, 0, 400)])
    counter.update(detected([box_at(200, 300), box_at(200, 40), box_at(30, 200, class_id=1)]))
    assert (counter.inside, counter.occupancy) == ([2], [{"car": 1, "lorry": 1}])
    with pytest.raises(UserError, match="track=True"):
        ObjectCounter(LINE).update(detected([]))


@pytest.mark.slow
def test_seeded_scenes_are_counted_nearly_right():
    wrong = total = 0
    for scene in (counted_scene(seed, seconds=12) for seed in range(200, 220)):
        tracker, counter = Tracker(), ObjectCounter([scene.line], [scene.zone])
        for number, frame in enumerate(scene.frames):
            counter.update(tracker.update(Detections(*frame, CLASSES), number / scene.rate, SIZE))
        counter.finish()
        counts = [counter.totals.of(kind, 0).total() for kind in ("forward", "backward", "enter")]
        wrong, total = wrong + np.abs(counts - scene.counts).sum(), total + scene.counts.sum()
    assert wrong < 0.08 * total


@pytest.mark.slow
def test_nothing_is_held_of_tracks_that_have_ended():
    tracker, counter = Tracker(), ObjectCounter(LINE, ZONE)

    def memory_after(numbers):
        for number in numbers:
            found = detected([box_at(number % 8 * 200 - 100, width=300)])
            counter.update(tracker.update(found, number / 2, SIZE))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    early, late = memory_after(range(80)), memory_after(range(80, 400))
    tracemalloc.stop()
    assert counter.totals.of("forward", 0) == {"car": 50}
    assert late - early < 10_000


@pytest.mark.parametrize(
    ("name", "objects", "events"),
    [
        ("fast-small", 5, {"forward": 5}),
        ("thin-zone", 5, {"enter": 5, "leave": 5}),
        ("line-near-edge", 1, {"forward": 1}),
        ("parked-hidden", 1, {"enter": 1, "inside": 1}),
        ("moving-camera", 12, {}),
    ],
)
def test_the_shared_cases(name, objects, events, shared):
    case = json.loads((shared / f"cases/tracks/{name}.json").read_text())
    frames, rate = case["frames"], case["fps"]
    regions = {key: case.get(key, ()) for key in ("lines", "zones")}
    result = counted(
        lambda seconds: frames[round(seconds * rate)], len(frames) / rate, rate, **regions
    )
    assert (result.totals.objects["car"], Counter(result.kinds)) == (objects, events)
