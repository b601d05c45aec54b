"""The examples of the pages on prediction and counting, run as they stand."""

import json
import re
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import ROOT, write
from tests.media.test_video import save_video
from yolov3.counting.files import event_record
from yolov3.counting.totals import Event
from yolov3.media.images import read_image


def examples(page):
    return re.findall(r"(?s)```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text())


def test_the_alert_example_posts_each_stay(monkeypatch):
    events = [Event(3, kind, 0, 1, "person", name="door") for kind in ("enter", "stay", "leave")]
    posted = []
    monkeypatch.setattr(
        "sys.stdin", [json.dumps(event_record(e, "", Path("a.jpg"))) for e in events]
    )
    monkeypatch.setattr("sys.argv", ["alert.py", "http://localhost/hook"])
    monkeypatch.setattr("urllib.request.urlopen", lambda request, **_: posted.append(request.data))
    exec(examples("counting")[0], {})
    assert list(map(json.loads, posted)) == [{"text": "A person is waiting at door. See a.jpg"}]


def post(port, body):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/", body)
        response = connection.getresponse()
        return response.status, json.load(response)


@pytest.mark.slow
def test_every_example_runs(renamed, photos, capsys):
    street = write("street.jpg", (photos / "a.jpg").read_bytes())
    (photos / "more/a.jpg").rename(photos / "park.jpg")
    write(photos / "broken.jpg", "not an image")
    save_video("clip.mp4", range(3), scene=read_image(street))
    model, names, counted = renamed("person", "car", "bus"), {"__name__": "examples"}, {}
    for example in examples("python-prediction"):
        exec(example.replace("yolov3-tiny", model), names)
    for example in examples("counting")[1:]:
        exec(example.replace("yolov3-tiny", model), counted)
    assert counted["counter"].totals.of("enter", 0) == {"person": 1}
    assert counted["counts"]["lines"][0]["line"] == [0, 40, 90, 40]

    with ThreadingHTTPServer(("127.0.0.1", 0), names["Detect"]) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        answers = [post(server.server_port, body) for body in (street.read_bytes(), b"no image")]
        server.shutdown()
    assert answers[0] == (200, names["first"].to_dicts())
    assert answers[1][0] == 400

    assert "clip.mp4 0 0.0 [" in capsys.readouterr().out
    assert (len(names["results"]), len(names["errors"])) == (3, 1)
    assert names["counts"]["street.jpg"].sum() == len(names["first"]) > 0
    assert list(names["table"]) == ["image", "label", "class_id", "score", "box"]
    assert names["detections"]["class_name"].tolist() == names["first"].labels.tolist()
    assert np.abs(np.int16(read_image(Path("annotated.jpg"))) - read_image(street)).max() > 100
