"""Tracking and counting, from a video to the files, with a detector that finds white squares."""

import csv
import gc
import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import yolov3
from tests.helpers import detections
from tests.media.test_video import lines, played
from utils.anchors import Head
from yolov3.inference.engines.engine import Engine, Output
from yolov3.media.frame import Frame
from yolov3.models.info import ModelInfo

LINE, ZONE = "0,64,128,64", "0,40,64,40,64,90,0,90"


def white_squares(image):
    _, _, parts, _ = cv2.connectedComponentsWithStats(np.uint8(image[0].min(axis=-1) > 200))
    boxes, scores = np.zeros((8, 4), np.float32), np.zeros((8, 2), np.float32)
    for row, (x, y, width, height, _) in enumerate(parts[1:]):
        boxes[row], scores[row, int(y < 20)] = (x, y, x + width, y + height), 0.9
    return boxes[None], scores[None]


INFO = ModelInfo(("car", "=bus"), (Head(32, ((1, 1),)),), (128, 128), True, "")
DETECTOR = yolov3.Detector(INFO, Engine.unbatched(white_squares, Output.BOXES), INFO.size)


def frames(count=26):
    """One square goes down, and is hidden for a while. Another goes up."""
    for number in range(count):
        image, y = np.zeros((128, 128, 3), np.uint8), 4 * number + 4
        image[y : y + 20, 20:40] = 255 * (number not in (17, 18))
        image[108 - y : 128 - y, 90:110] = 255
        yield image


@pytest.fixture
def predict(command, monkeypatch):
    monkeypatch.setattr("yolov3.apps.predict.open_detector", lambda *_: DETECTOR)
    with av.open("clip.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": "1"}, width=128, height=128)
        for image in frames():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode(None))
    return lambda *arguments: command("predict", *arguments, "--out", "out")


def table(name):
    with Path("out", name).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def counts():
    return json.loads(Path("out/counts.json").read_text())


def test_objects_are_counted_once_under_their_final_class(predict):
    result = predict("clip.mp4", "--line", LINE, "--zone", ZONE, "--csv", "--mot")
    assert "clip.mp4: 2 car, tracked over 26 frames" in result.out
    assert counts()["lines"] == [
        {"line": [0, 64, 128, 64], "forward": {"car": 1}, "backward": {"car": 1}}
    ]
    (zone,) = counts()["zones"]
    assert (zone["entered"], zone["most_inside"], zone["mean_seconds"]) == ({"car": 1}, 1, 1.3)
    events = [(e["seconds"], e["region"], e["event"], e["inside"]) for e in table("events.csv")]
    assert sorted(events) == [
        ("0.7", "zone 1", "enter", "1"),
        ("1.3", "line 1", "backward", ""),
        ("1.3", "line 1", "forward", ""),
        ("2.0", "zone 1", "leave", "0"),
    ]
    boxes = [(line["frame"], each) for line in lines() for each in line["detections"]]
    assert {(each["box"][0], each["track_id"]) for _, each in boxes} == {(20, 1), (90, 2)}
    assert [int(row["track_id"]) for row in table("detections.csv")] == [
        e["track_id"] for _, e in boxes
    ]
    assert np.loadtxt("out/mot/clip.txt", delimiter=",")[:, :6].tolist() == [
        [frame + 1, each["track_id"], *each["box"][:2], 20, 20] for frame, each in boxes
    ]
    assert played("out/clip.mp4")[0][-1][64, 75:85].min() > 150  # the line


def test_each_video_has_its_own_tracks_and_the_counts_add_up(predict):
    Path("copy.mp4").write_bytes(Path("clip.mp4").read_bytes())
    predict("clip.mp4", "copy.mp4", "--line", LINE, "--line", "0,64,64,64", "--stride", 2)
    assert [each["frame"] for each in lines()] == [*range(0, 26, 2)] * 2
    assert [(each["forward"], each["backward"]) for each in counts()["lines"]] == [
        ({"car": 2}, {"car": 2}),
        ({"car": 2}, {}),
    ]
    assert counts()["sources"]["copy.mp4"]["objects"] == {"car": 2}
    assert played("out/clip.mp4")[1] == pytest.approx(np.arange(0, 2.6, 0.2))


def test_images_are_stills_to_a_zone_and_frames_to_a_line(predict):
    Path("frames").mkdir()
    for number, image in enumerate(frames()):
        Image.fromarray(image).save(f"frames/{number:02}.png")
    assert "Zone 1: 1 car inside" in predict("frames/10.png", "frames/00.png", "--zone", ZONE).out
    assert counts()["zones"][0]["inside"] == {"car": 1}
    assert [len(each["detections"]) for each in lines()] == [2, 2]
    assert "frames: 2 car, tracked over 26 frames" in predict("frames", "--line", LINE, "--mot").out
    assert counts()["lines"][0]["forward"] == {"car": 1}
    assert np.loadtxt("out/mot/frames.txt", delimiter=",")[-1, 0] == 26


@pytest.mark.parametrize(
    ("option", "value", "status", "message"),
    [
        ("--line", "0,200,300,200", 1, "lies outside clip.mp4, which is 128x128"),
        ("--zone", "200,0,300,0,300,50", 1, "lies outside"),
        ("--line", "-5,64,300,64", 0, "reaches outside the frame of 128x128"),
        ("--line", "0,0.5,1,0.5", 1, "looks like fractions"),
        ("--line", "1,2,3", 1, "A line is X1,Y1,X2,Y2"),
        ("--line", "9,9,nan,9", 1, "A line is"),
        ("--line", "9,9,9,9", 1, "has no length"),
        ("--zone", "0,0,9,9,20,20", 1, "has no area"),
        ("--stride", "0", 1, "at least 1"),
    ],
)
def test_a_bad_region_gets_a_message(predict, option, value, status, message):
    result = predict("clip.mp4", option, value)
    assert (result.status, message in result.err) == (status, True)


def test_arrays_are_tracked_and_counted_from_python():
    events = []
    counter = yolov3.ObjectCounter(lines=[(0, 64, 128, 64)], on_event=events.append)
    for found in DETECTOR.stream(frames(), track=True):
        counter.update(found)
    assert found[found.boxes[:, 0] > 50].track_ids.tolist() == [2]
    assert counter.draw(found.draw()).size == (128, 128)
    running = counter.totals.to_dict()
    counter.finish()
    assert running == counter.totals.to_dict()
    assert sorted((each.kind, each.label) for each in events) == [
        ("backward", "car"),
        ("forward", "car"),
    ]
    with pytest.raises(yolov3.UserError, match="track=True"):
        counter.update(DETECTOR.predict(next(frames())))


def test_a_counter_holds_nothing_of_tracks_that_have_ended():
    counter, image = yolov3.ObjectCounter([LINE], [ZONE]), np.zeros((128, 128, 3), np.uint8)

    def memory_after(numbers):
        for number in numbers:
            track, y = number // 5 + 1, number % 5 * 25
            found = detections([20, y, 40, y + 20], [0.9])
            origin = Frame(image, seconds=number / 5)
            counter.update(
                replace(found, origin=origin, track_ids=np.array([track]), trails={track: ()})
            )
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    early, late = memory_after(range(500)), memory_after(range(500, 3000))
    tracemalloc.stop()
    assert counter.totals.of("forward", 0) == {"a": 600}
    assert late - early < 20_000


@pytest.mark.slow
def test_four_cars_cross_the_middle_of_the_road(shared):
    detector = yolov3.load(shared / "darknet/yolov3-tiny.weights")
    counter = yolov3.ObjectCounter([(0, 216, 768, 216)])
    for found in detector.stream(shared / "data/video/car-detection.mp4", track=True):
        counter.update(found)
    totals = counter.totals
    assert (totals.of("forward", 0).total(), totals.of("backward", 0).total()) == (2, 2)
    assert totals.objects.total() == 4
