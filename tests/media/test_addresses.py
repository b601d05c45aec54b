import random
import string
from pathlib import Path

import pytest

from tests.inference.test_stream import DETECTOR
from yolov3.media.addresses import Streams
from yolov3.media.sources import find_sources
from yolov3.support.errors import UserError

FORMS = [
    "rtsp://admin:{}@10.0.0.7:554/live",
    "rtsp://admin:{}@10.0.0.7",
    "rtsp://me@example.org:{}@10.0.0.7/live?channel=1",
    "rtmp://10.0.0.7/live/{}",
    "http://10.0.0.7/user=admin&password={}&channel=1",
    "http://10.0.0.7:80/video?user=admin&pwd={}",
    "http://10.0.0.7?key={}",
    "http://10.0.0.7;password={}",
    "http://10.0.0.7&password={}",
]
MISTYPED = [
    "rtps://admin:{}@10.0.0.7/live",
    "rtsp:/admin:{}@10.0.0.7/live",
    "rtsp//admin:{}@10.0.0.7/live",
    "rtsp:\\\\admin:{}@10.0.0.7",
    " rtsp://admin:{}@10.0.0.7/live",
    "'rtsp://admin:{}@10.0.0.7/live'",
    "admin:{}@camera",
    "10.0.0.7/live/{}",
    "camera/user=admin_password={}_channel=1",
    "htp://camera/" + "long" * 100 + "{}",
]


def passwords():
    """Every part of each holds a Q or a Z, which nothing else in a name or a message does."""
    generator = random.Random(0)
    others = [*string.punctuation, *"@@@/?#:.= é\n", "://", "?a=", ":80", ".com/"]
    for _ in range(300):
        pieces = generator.choices(others, k=generator.randint(0, 5))
        pieces = [piece + generator.choice(["", "Q", "Z9"]) for piece in pieces]
        pieces.insert(generator.randint(0, len(pieces)), "QZ")
        yield "".join(pieces)


@pytest.mark.parametrize("form", FORMS)
def test_a_name_is_the_true_host_or_none_of_the_address(form):
    for password in passwords():
        stream = Streams()[form.format(password)]
        host = stream.name.partition("://")[2].partition(":")[0]
        assert stream.name == "stream 1" or host == "10.0.0.7", password
        assert not {"Q", "Z"} & set(repr(stream))


@pytest.mark.parametrize("form", MISTYPED)
def test_a_mistyped_address_is_not_echoed(form):
    for password in list(passwords())[::5]:
        (failure,) = find_sources([form.format(password)]).failures
        assert "looks like a mistyped address" in failure
        assert not {"Q", "Z"} & set(failure)


def test_an_address_given_as_an_image_or_a_path_is_not_echoed():
    address = "http://me:QZ@127.0.0.1/a.jpg"
    for read in (lambda: DETECTOR.predict(address), lambda: next(DETECTOR.stream(Path(address)))):
        with pytest.raises(UserError, match="address") as caught:
            read()
        assert "QZ" not in str(caught.value)


@pytest.mark.parametrize("name", ["icon@2x.png", r"C:\shots\icon@2x.png", "day=3/a.jpg"])
def test_a_missing_file_is_still_named(name):
    assert find_sources([name]).failures == [f"There is no image {name}."]


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("rtsp://admin:p@ss@camera:554/live", "rtsp://camera:554"),
        ("rtsp://admin:pass@[fe80::1]/live", "rtsp://[fe80::1]"),
        ("rtmp://host/live/secret-key", "rtmp://host"),
        ("rtsp://admin:pa?ss=word@camera/live", "stream 1"),
        ("rtsp://admin:secret10.0.0.7/live", "stream 1"),  # the "@" was forgotten
        ("rtsp://admin:My@Secret99", "stream 1"),  # the shell cut it off at an "&"
    ],
)
def test_an_address_goes_by_its_host_where_that_is_certain(address, name):
    assert str(Streams()[address]) == name


def test_each_channel_of_a_recorder_has_its_own_name():
    addresses = [f"rtsp://recorder/{channel}" for channel in ("1", "2", "1", "p@ss")]
    names = list(map(str, find_sources(addresses).videos))
    assert names == ["rtsp://recorder", "rtsp://recorder (stream 2)", "stream 3"]
