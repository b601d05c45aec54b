"""Tracking and counting, from a video to the files, with a detector that finds white squares."""

import csv
import json
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import yolov3
from tests.media.test_video import lines, played
from utils.anchors import Head
from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.info import ModelInfo
from yolov3.thresholds import listed_class_ids

LINE, ZONE = "0,64,128,64", "0,40,64,40,64,90,0,90"


def white_squares(image):
    _, _, parts, _ = cv2.connectedComponentsWithStats(np.uint8(image[0].min(axis=-1) > 200))
    boxes, scores = np.zeros((8, 4), np.float32), np.zeros((8, 2), np.float32)
    for row, (x, y, width, height, _) in enumerate(parts[1:]):
        boxes[row], scores[row, int(y < 20)] = (x, y, x + width, y + height), 0.9
    return boxes[None], scores[None]


INFO = ModelInfo(("car", "=bus"), (Head(32, ((1, 1),)),), (128, 128), True, "")
DETECTOR = yolov3.Detector(INFO, Engine.unbatched(white_squares, Output.BOXES), INFO.size)


def configured(confidence, only):
    only = listed_class_ids(only or (), INFO.classes)
    return replace(DETECTOR.with_confidence(confidence), only=only)


def frames(count=26):
    """One square goes down, and is hidden for a while. Another goes up."""
    for number in range(count):
        image, y = np.zeros((128, 128, 3), np.uint8), 4 * number + 4
        image[y : y + 20, 20:40] = 255 * (number not in (17, 18))
        image[108 - y : 128 - y, 90:110] = 255
        yield image


@pytest.fixture
def predict(command, monkeypatch):
    monkeypatch.setattr("yolov3.apps.predict.open_detector", lambda *given: configured(*given[2:]))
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
    assert (zone["entered"], zone["most_inside"], zone["mean_seconds"]) == ({"car": 1}, 1, 1.25)
    events = [(e["seconds"], e["region"], e["event"], e["inside"]) for e in table("events.csv")]
    assert sorted(events) == [  # the centre is at 14 + 40 pixels a second
        ("0.65", "zone 1", "enter", "1"),
        ("1.25", "line 1", "backward", ""),
        ("1.25", "line 1", "forward", ""),
        ("1.9", "zone 1", "leave", "0"),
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
    predict("frames", "--mot", "--stride", 2)
    assert np.loadtxt("out/mot/frames.txt", delimiter=",")[-1, 0] == 25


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


def test_events_are_printed_at_once_after_their_snapshots(predict, monkeypatch):
    Path("regions.json").write_text(
        json.dumps({"size": [256, 256], "zones": {"../yard": [0, 80, 128, 80, 128, 180, 0, 180]}})
    )
    order = []

    def note(text, **options):
        record = json.loads(text)
        order.append(record.get("frame", record.get("event")))
        assert options["flush"] and ("frame" in record or Path(record["snapshot"]).is_file())
        print(text, **options)

    monkeypatch.setattr("yolov3.apps.result_writers.print", note, raising=False)
    result = predict("clip.mp4", *"--regions regions.json --stay 1 --events - --snapshots".split())
    events = list(map(json.loads, result.out.splitlines()))
    assert [(e["event"], e["region"], e["occupancy"]) for e in events] == [
        ("enter", "../yard", {"car": 1}),
        ("stay", "../yard", {"car": 1}),
        ("leave", "../yard", {}),
    ]
    for event in events:
        assert 0 <= order[order.index(event["event"]) + 1] / 10 - event["seconds"] <= 0.5
    assert {Path(e["snapshot"]) for e in events} == set(Path("out/snapshots").iterdir())
    assert counts()["zones"][0]["name"] == "../yard"
    assert "../yard: 1 car entered" in result.err


@pytest.mark.slow
def test_two_channels_keep_their_events_apart_and_their_password_out(predict):
    handler = partial(SimpleHTTPRequestHandler, directory=Path.cwd())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://me:hunter2@127.0.0.1:{server.server_port}/clip.ts?channel="
        with av.open("clip.mp4") as source, av.open("clip.ts", "w") as copy:
            stream = copy.add_stream_from_template(source.streams.video[0])
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = stream
                copy.mux(packet)
        options = "--line", LINE, "--events", "-", "--snapshots", "--every-frame"
        result = predict(f"{address}1", f"{address}2", *options)
        server.shutdown()
    events = list(map(json.loads, result.out.splitlines()))
    pairs = {(e["source"], Path(e["snapshot"]).name.partition(".")[0]) for e in events}
    assert pairs == set(zip(counts()["sources"], ["stream", "stream-2"], strict=True))
    assert "hunter2" not in f"{result.out}{table('events.csv')}{counts()}"


def test_what_is_inside_at_the_end_has_not_left(predict):
    zone = "door=0,100,64,100,64,128,0,128"
    predict("clip.mp4", "--zone", zone, "--events", "events.jsonl", "--snapshots", "--no-video")
    events = list(map(json.loads, Path("events.jsonl").read_text().splitlines()))
    assert [e["event"] for e in events] == [e["event"] for e in table("events.csv")]
    assert [e["event"] for e in events] == ["enter", "inside"]
    assert (counts()["zones"][0]["mean_seconds"], Path("out/clip.mp4").exists()) == (None, False)


def test_a_still_image_is_told_of_the_other_position(predict):
    Image.fromarray(next(frames())).save("a.png")
    floor = "--zone", "0,20,64,20,64,40,0,40"
    assert "With --position feet" in predict("a.png", *floor).err
    assert "Zone 1: 1 =bus inside" in predict("a.png", *floor, "--position", "feet").out


def test_each_class_may_have_its_own_threshold(predict):
    image = next(frames())
    Image.fromarray(image).save("a.png")
    assert "a.png: 1 car\n" in predict("a.png", "--confidence", "0.95, CAR=0.5").out
    assert "a.png: 1 =bus\n" in predict("a.png", "--confidence", "car=0.95").out
    strict = DETECTOR.with_confidence({"car": 0.95})
    assert strict.predict(image).near_misses.labels.tolist() == ["car"]
    assert (len(strict.predict(image, {"=bus": 0.95})), len(strict.predict(image, 0.5))) == (0, 2)


@pytest.mark.parametrize(
    "more", [["--track"], ["--confidence", "0.95"], ["--only", "=bus"]], ids=str
)
def test_blur_hides_an_object_whether_or_not_it_is_reported(predict, more):
    predict("clip.mp4", "--blur", "car", "--no-captions", "--line-width", 1, *more)
    reported = {each["label"] for line in lines() for each in line["detections"]}
    assert ("car" in reported) == (more == ["--track"])
    for image, shown in zip(frames(), played("out/clip.mp4")[0], strict=True):
        is_car = (image[..., 0] > 0) & (np.arange(128)[:, None] >= 40)
        assert not is_car.any() or np.median(shown[is_car].min(axis=-1)) < 220


def test_crops_and_snapshots_are_blurred_too(predict):
    Image.fromarray([*frames()][10]).save("a.png")
    predict("a.png", "clip.mp4", "--blur", "car", "--crops", "--zone", ZONE, "--snapshots")
    crops = [np.median(Image.open(path)) for path in Path("out/crops/0-car").iterdir()]
    snapshots = [np.array(Image.open(path)) for path in Path("out/snapshots").iterdir()]
    assert len(crops) > 20 > len(snapshots) > 2
    assert max(crops) < 220
    for image in snapshots:
        white = np.uint8(image[20:100, 15:45].min(axis=-1) > 235)
        assert not cv2.erode(white, np.ones((12, 12))).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--stay 3 --line 0,9,99,9", "Add --zone"),
        ("--events -", "Add --line, --zone or --regions"),
        ("--snapshots", "Add --line, --zone or --regions"),
        ("--events - --json - --line 0,9,99,9", "cannot both"),
        ("--events clip.mp4 --line 0,9,99,9", "not an earlier result"),
        ("--regions none.json", "Cannot read none.json"),
        ("--regions none.json --line 0,9,99,9", "not both"),
        ("--blur face", "no class 'face'"),
        ("--blur car --max-detections 1", "must see every object"),
        ("--confidence face=0.5", "no class 'face'"),
        ("--confidence car=50", "from 0 to 1"),
        ("--confidence 0,5", "person=0.5,helmet=0.2"),
    ],
)
def test_options_that_cannot_work_get_a_message(predict, arguments, message):
    result = predict("clip.mp4", *arguments.split())
    assert (result.status, message in result.err, Path("out").exists()) == (1, True, False)


@pytest.mark.slow
def test_four_cars_cross_the_middle_of_the_road(shared):
    detector = yolov3.load(shared / "darknet/yolov3-tiny.weights")
    counter = yolov3.ObjectCounter([(0, 216, 768, 216)])
    for found in detector.stream(shared / "data/video/car-detection.mp4", track=True):
        counter.update(found)
    totals = counter.totals
    assert (totals.of("forward", 0).total(), totals.of("backward", 0).total()) == (2, 2)
    assert totals.objects.total() == 4
