import functools
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from tests.helpers import write
from yolov3.models.downloads import DetectorWeights, find_weights
from yolov3.support.errors import UserError
from yolov3.support.files import sha256


@pytest.fixture
def weights():
    write("served/page/net.weights", "<html>Sign in</html>")
    return DetectorWeights(
        "net.weights", sha256(write("served/good/net.weights", b"weights" * 1000))
    )


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    """Points downloads at folders of a loopback server, and returns the paths it was asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "served"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("YOLOV3_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def use(*folders):
        urls = (f"http://127.0.0.1:{server.server_port}/{folder}" for folder in folders)
        monkeypatch.setenv("YOLOV3_MIRRORS", " ".join(urls))
        return asked

    yield use
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("first", ["missing", "page"])
def test_the_second_mirror_serves_once(weights, mirrors, first, capsys):
    asked = mirrors(first, "good")
    assert sha256(find_weights(weights)) == sha256(find_weights(weights)) == weights.sha256
    assert asked == [f"/{first}/net.weights", "/good/net.weights"]
    assert "100%" in capsys.readouterr().err


def test_a_failed_download_leaves_nothing_and_says_how_to_supply_the_file(weights, mirrors):
    mirrors("missing", "page")
    with pytest.raises(UserError, match=r"(?s)404.*wrong hash.*put it in model_data/"):
        find_weights(weights)
    assert not list(Path("cache").iterdir())


def test_a_local_copy_is_used_only_if_it_is_the_official_one(weights, mirrors):
    asked = mirrors("good")
    write("model_data/net.weights", b"someone's own training")
    Path("served/good/net.weights").rename("net.weights")
    assert (find_weights(weights), asked) == (Path("net.weights"), [])


def test_training_never_falls_back_to_random_weights(mirrors, command, shapes):
    mirrors("missing")
    result = command("train", shapes)
    assert (result.status, Path("logs").exists()) == (1, False)
    assert "Could not download yolox_nano.onnx" in result.err
