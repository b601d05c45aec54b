"""What `predict` and `stream` take, and what their results hold."""

import io
import json
import os
import pickle
import queue
import threading
import tracemalloc
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
from PIL import Image

import yolov3
from tests.helpers import blotches, detections, save_image, write
from tests.media.test_video import save_video
from utils.anchors import Head
from yolov3.inference.engines.engine import Engine, Output
from yolov3.media.images import read_image, read_pages
from yolov3.media.video import read_video
from yolov3.models.info import ModelInfo


def mean_colour(images):
    """One box, with each channel's mean as the score of its class."""
    boxes = np.tile(np.float32([8, 24, 40, 44]), (len(images), 1, 1))
    return boxes, np.float32(images.mean(axis=(1, 2))[:, None] / 255)


INFO = ModelInfo(("red", "green", "blue"), (Head(32, ((1, 1),)),), (64, 64), True, "")
DETECTOR = yolov3.Detector(INFO, Engine(mean_colour, Output.BOXES), INFO.size, confidence=0.02)
IMAGES = [blotches((64, 64), seed) // np.uint8([1, 2, 3]) for seed in range(9)]


def answers(results):
    return [found.to_dicts() for found in results]


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


EXPECTED = answers(map(DETECTOR.predict, IMAGES))
FORMS = {
    "path": lambda image: write(f"{image.sum()}.png", png(image)),
    "name": lambda image: str(write(f"{image.sum()}.png", png(image))),
    "bytes": png,
    "bytearray": lambda image: bytearray(png(image)),
    "memoryview": lambda image: memoryview(png(image)),
    "pillow": lambda image: Image.open(io.BytesIO(png(image))),
    "array": np.copy,
}


@pytest.mark.parametrize("bgr", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result_and_drawing(form, bgr):
    given = [FORMS[form](x[..., ::-1] if bgr and form == "array" else x) for x in IMAGES]
    for results in (
        [DETECTOR.predict(each, bgr=bgr) for each in given],
        DETECTOR.predict(given, bgr=bgr),
        list(DETECTOR.stream(given, bgr=bgr)),
        list(DETECTOR.stream(iter(given), bgr=bgr)),
        [found for each in given for found in DETECTOR.stream(each, bgr=bgr)],
    ):
        assert answers(results) == EXPECTED
        assert {type(found) for found in results} == {yolov3.Detections}
        found = pickle.loads(pickle.dumps(results[2]))[:1]
        np.testing.assert_array_equal(found.image, IMAGES[2])
        assert found.draw() == found.draw(given[2], bgr=bgr) != found[:0].draw()


def test_arrays_of_other_shapes():
    assert answers(DETECTOR.predict(np.stack(IMAGES))) == EXPECTED
    assert answers(DETECTOR.stream(np.stack(IMAGES)[..., ::-1], bgr=True)) == EXPECTED
    bgra = cv2.cvtColor(IMAGES[0], cv2.COLOR_RGB2BGRA)
    assert answers(DETECTOR.predict([bgra, bgra * np.uint16(257)], bgr=True)) == EXPECTED[:1] * 2
    assert DETECTOR.predict(IMAGES[0][..., 0], bgr=True).image.shape == (64, 64, 3)
    assert DETECTOR.predict([]) == list(DETECTOR.stream([])) == []


def test_one_unread_pillow_image_may_fill_a_list():
    image = Image.open(save_image("a.png", (900, 900)))
    assert answers(DETECTOR.predict([image] * 6)) == answers([DETECTOR.predict("a.png")] * 6)


def test_bytes_are_turned_and_checked_as_files_are():
    content = save_image("a.jpg", (200, 100), orientation=6).read_bytes()
    assert DETECTOR.predict(content).image_size == (100, 200)
    for bad, message in ((content[:-900], "truncated"), (b"", "empty"), (None, "is None")):
        with pytest.raises(yolov3.UserError, match=f"At index 1: .*{message}"):
            DETECTOR.predict([content, bad])


def test_each_result_knows_where_it_is_from():
    save_image("in/a.png"), save_video("in/b.mp4", range(2), rate=10)
    first, second = map(Image.fromarray, IMAGES[:2])
    first.save("c.gif", save_all=True, append_images=[second], duration=500)
    results = list(DETECTOR.stream(["in", IMAGES[0], "*.gif"]))
    assert [(found.source, found.frame, found.seconds) for found in results] == [
        ("in/a.png", None, None),
        *[("in/b.mp4", 0, 0), ("in/b.mp4", 1, 0.1)],
        (None, 1, None),
        *[("c.gif", 0, 0), ("c.gif", 1, 0.5)],
    ]
    np.testing.assert_array_equal(results[-1].image, list(read_pages(Path("c.gif")))[1][0])


def test_a_folder_named_as_the_home_folder_is_read():
    save_image("~/a.png")
    assert [found.source for found in DETECTOR.stream([Path("~/a.png")])] == ["~/a.png"]


@pytest.mark.parametrize("collection", [list, iter])
def test_a_bad_file_raises_in_its_turn_or_goes_to_on_error(collection):
    cut = write("cut.mkv", save_video("a.mkv", range(40)).read_bytes()[:-300])
    given = [save_image("a.png"), write("bad.png", "text"), "gone.png", cut, save_image("z.png")]
    results = DETECTOR.stream(collection(given))
    assert next(results).source == "a.png"
    with pytest.raises(yolov3.UserError, match=r"bad\.png is not an image"):
        next(results)
    errors = []
    sources = [each.source for each in DETECTOR.stream(collection(given), on_error=errors.append)]
    assert list(dict.fromkeys(sources)) == ["a.png", "cut.mkv", "z.png"]
    assert len(errors) == 3


def test_an_endless_generator_may_reuse_its_buffer():
    def camera():
        buffer = np.empty_like(IMAGES[0])
        for number in count():
            buffer[:] = IMAGES[number % 9]
            read.append(number)
            yield buffer

    read = []
    with closing(DETECTOR.stream(camera())) as stream:
        assert not read
        results = list(islice(stream, 9))
    assert answers(results) == EXPECTED
    assert len(read) <= 10  # its thread reads one ahead, if it gets a turn before the stream closes
    np.testing.assert_array_equal([found.image for found in results], IMAGES)


def test_an_array_may_change_after_predict():
    found = DETECTOR.predict(buffer := IMAGES[0].copy())
    buffer[:] = 0
    np.testing.assert_array_equal(found.image, IMAGES[0])


def test_the_next_image_is_read_while_the_engine_runs():
    def images():
        yield IMAGES[0]
        asked_again.set()

    def run(batch):
        assert asked_again.wait(10)
        return mean_colour(batch)

    asked_again = threading.Event()
    detector = replace(DETECTOR, engine=Engine(run, Output.BOXES))
    assert answers(detector.stream(images())) == EXPECTED[:1]


def test_a_silent_source_holds_up_neither_a_result_nor_the_way_out(monkeypatch):
    monkeypatch.setattr("yolov3.support.prefetch._PATIENCE_SECONDS", 0)
    (inbox := queue.Queue()).put(IMAGES[0])
    with closing(DETECTOR.stream(inbox.get(timeout=10) for _ in count())) as stream:
        assert next(stream).to_dicts() == EXPECTED[0]
    (reader,) = [each for each in threading.enumerate() if each.name == "yolov3 prefetch"]
    inbox.put(IMAGES[1])
    reader.join(10)
    assert not reader.is_alive()


def test_a_generator_s_own_error_comes_through():
    with pytest.raises(ZeroDivisionError):
        list(DETECTOR.stream((IMAGES[1 // n] for n in (1, 0)), on_error=print))


@pytest.mark.parametrize("collection", [list, iter])
@pytest.mark.parametrize("source", ["a.mp4", "in", "c.tif"])
def test_leaving_early_frees_threads_and_files(source, collection):
    def in_use():
        files = [file for file in psutil.Process().open_files() if str(Path.cwd()) in file.path]
        return files, [each for each in threading.enumerate() if "tqdm" not in repr(each).lower()]

    save_video("a.mp4", range(30)), [save_image(f"in/{n}.png") for n in range(20)]
    first, *others = map(Image.fromarray, IMAGES)
    first.save("c.tif", save_all=True, append_images=others)
    before = in_use()
    for found in DETECTOR.stream(collection([source])):
        assert in_use() != before
        found.draw()
        break
    assert in_use() == before


@pytest.mark.parametrize("source", ["in", "a.mp4"])
def test_kept_results_of_files_hold_no_pixels(source):
    save_video("a.mp4", scene=blotches((640, 480)))
    for number in range(12):
        save_image(f"in/{number}.jpg", (640, 480))
    list(DETECTOR.stream(source))  # so that imports do not count
    tracemalloc.start()
    results = [*DETECTOR.stream(source), DETECTOR.predict("in/0.jpg")]
    results.append(DETECTOR.predict(blotches((640, 480))).without_image())
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(results) == 14
    assert held < 640 * 480 * 3


def test_a_video_s_kept_results_find_their_frames_in_any_order(monkeypatch):
    frames = [frame.image for frame in read_video(save_video("a.mp4"))]
    results = list(DETECTOR.stream("a.mp4"))
    monkeypatch.chdir(Path.cwd().parent)
    for number in (3, 3, 4, 11, 0):
        np.testing.assert_array_equal(results[number].image, frames[number])


def test_draw_never_takes_another_image_for_its_own():
    found = DETECTOR.predict(save_image("a.png"))
    os.utime(save_image("a.png", seed=1), (1, 1))
    without = DETECTOR.predict(IMAGES[0]).without_image(), detections([[0, 0, 9, 9]], [0.5])
    for each in (found, *without):
        with pytest.raises(yolov3.UserError, match=r"has changed|hold no image"):
            each.draw()
        assert each.draw("a.png").size == (64, 48)
        assert each._repr_jpeg_() is None


def test_a_notebook_shows_the_drawn_image():
    for found in map(
        DETECTOR.predict, (save_image("a.png", (640, 640)), read_image(Path("a.png")))
    ):
        one, none = (np.int16(Image.open(io.BytesIO(found[:n]._repr_jpeg_()))) for n in (1, 0))
        assert np.abs(none - found.image).mean() < 2 < np.abs(one - found.image).max() / 50


def test_dicts_hold_plain_values():
    found = detections([[1, 2, 3.125, 4]], [0.123456], [2])
    expected = [{"label": "c", "class_id": 2, "score": 0.12346, "box": [1, 2, 3.12, 4]}]
    assert json.loads(json.dumps(found.to_dicts())) == expected
    assert found[:0].to_dicts() == []
