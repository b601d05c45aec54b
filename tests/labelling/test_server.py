"""Who is let in, what is shown, and what happens when something goes wrong."""

import errno
import io
import json
import signal
import socket
import subprocess
import urllib.request
from functools import partial
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

import yolov3
from tests.helpers import blotches, child_environment, objects, python_command, save_image, write
from tests.labelling.clients import box
from yolov3.labelling.server import listening


@pytest.fixture
def page(client):
    save_image("set/a.jpg")
    return client("set")


def shown(page, name):
    content = page.http.get(f"/token/api/pictures/{page.id_of(name)}/pixels").data
    assert not Image.open(io.BytesIO(content)).getexif()
    return np.asarray(Image.open(io.BytesIO(content)), float)


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/token/", {}, 200),
        ("/token/api/status", {"Origin": "http://localhost"}, 200),
        ("/", {}, 403),
        ("/api/status", {}, 403),
        ("/tokén/api/pictures/0/pixels", {}, 403),
        ("/token/api/status", {"Host": "example.test"}, 400),
        ("/token/api/status", {"Origin": "http://localhost:1"}, 403),
        ("/token/api/status", {"Origin": "null"}, 403),
        ("/token/api/pictures/1/pixels", {}, 404),
        ("/token/api/pictures/a.jpg/pixels", {}, 404),
        ("/token/../server.py", {}, 404),
    ],
)
def test_only_the_page_itself_is_let_in(page, path, headers, status):
    with page.http.get(path, headers=headers) as response:
        assert response.status_code == status


def test_the_browsers_address_works_once(page):
    assert page.http.get("/key/").location == "/token/"
    assert page.http.get("/key/").status_code == 403


def test_it_listens_on_loopback_and_names_a_port_that_is_taken(page, command):
    with listening(page.session, 0) as first:
        host, port = first.server.socket.getsockname()
        assert (host, first.server.socket.family) == ("127.0.0.1", socket.AF_INET)
        assert f"port {port}" in command("label", "set", "--port", port).err


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_shown_upright(client, orientation):
    photo = save_image("set/a.jpg", orientation=orientation)
    upright = ImageOps.exif_transpose(Image.open(photo))
    page = client(photo)
    assert page.open("a.jpg")["size"] == list(upright.size)
    assert np.abs(shown(page, "a.jpg") - np.asarray(upright)).mean() < 6


def test_what_browsers_cannot_decode_is_shown(client):
    grey = blotches()[..., 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.tif")
    pillow_heif.from_pillow(Image.fromarray(blotches())).save("phone.heic", quality=95)
    page = client(".")
    assert np.abs(shown(page, "deep.tif")[..., 0] - grey).mean() < 6
    assert np.abs(shown(page, "phone.heic") - blotches()).mean() < 10


def test_damaged_files_get_a_message_and_stay_as_they_are(client):
    write("set/cut.jpg", save_image("set/a.jpg").read_bytes()[:700])
    write("set/a.xml", "<annotation><object>")
    page = client("set")
    assert "damaged" in page.open("cut.jpg")["problem"]
    assert "malformed XML" in page.open("a.jpg")["problem"]
    page.save({"id": page.id_of("a.jpg"), "version": 0}, [], status=422)
    assert Path("set/a.xml").read_text() == "<annotation><object>"


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_failed_write_is_told_and_leaves_the_old_label(page, monkeypatch, code):
    def fail(_):
        raise OSError(code, "The disk refuses")

    page.label(0, box("fox"))
    before = {path: path.read_bytes() for path in Path("set").iterdir()}
    monkeypatch.setattr("os.fsync", fail)
    assert "The disk refuses" in page.save(page.open("a.jpg"), [], status=507)["problem"]
    assert {path: path.read_bytes() for path in Path("set").iterdir()} == before


@pytest.mark.parametrize("sent", [box(" "), box("a", 9, 9, 1, 1), box("a", 0, 0, "nan", 1), {}])
def test_a_box_that_makes_no_sense_is_refused(page, sent):
    page.save(page.open("a.jpg"), [sent], status=422 if sent else 400)
    assert not Path("set/a.xml").exists()


def test_out_gets_copies_of_only_the_labelled_photos(client, command):
    for seed, name in enumerate(["one/a.jpg", "two/a.jpg", "two/b.jpg"]):
        save_image(name, seed=seed)
    client("one", out=Path("set")).label(0, box("fox"))
    page = client(".", out=Path("set"))
    assert [page.ask("GET", "status")[key] for key in ("checked", "pictures")] == [1, 3]
    page.save(page.open("a-2.jpg"), [box("owl")])
    assert Path("set/a-2.jpg").read_bytes() == Path("two/a.jpg").read_bytes()
    assert sorted(path.stem for path in Path().rglob("*.xml")) == ["a", "a-2"]
    assert len(list(Path("set").iterdir())) == 4
    assert "has labels already" in command("label", "set", "--out", "other").err


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_server_has_lost_nothing(stop):
    save_image("set/a.jpg")
    arguments = python_command("-m", "yolov3", "label", "set", "--no-browser")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    in_foreground = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        arguments, env=child_environment(), preexec_fn=in_foreground, **pipes
    ) as server:
        try:
            address = f"{server.stdout.readline().strip()}api/pictures/0"
            body = {"version": json.load(opener.open(address))["version"], "boxes": [box("fox")]}
            headers = {"Content-Type": "application/json"}
            opener.open(
                urllib.request.Request(address, json.dumps(body).encode(), headers, method="PUT")
            )
        finally:
            server.send_signal(stop)
        messages = server.stderr.read()
    assert objects(yolov3.load_dataset("set")) == {"a": [("fox", [4, 4, 20, 20])]}
    if stop == signal.SIGINT:
        assert (server.returncode, "1 checked image" in messages) == (0, True)
