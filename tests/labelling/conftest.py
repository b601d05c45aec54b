import os
import shutil
import threading
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.labelling.clients import Client, Screen, StubDetector
from yolov3.labelling.server import listening
from yolov3.labelling.session import LabelOptions, Session, open_session


@pytest.fixture
def client(tmp_path_factory):
    """Opens a session with no thread of its own, and talks to it as the page does."""

    def start(*sources, **options):
        settings = LabelOptions(**{"train": False, **options})
        return Client(Session(list(map(str, sources)), settings, tmp_path_factory.mktemp("s")))

    return start


@pytest.fixture
def stub_model(monkeypatch):
    """Makes every model a `StubDetector`, and lists those that were loaded."""
    stub = SimpleNamespace(loaded=[], objects=[("cat", (8, 8, 40, 30), 0.9)])

    def load(model):
        stub.loaded.append(str(model))
        return StubDetector(stub.objects)

    monkeypatch.setattr("yolov3.labelling.suggestions.load", load)
    return stub


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def screen(browser):
    """Serves the page and opens it. A script error or a request elsewhere fails the test."""
    strays = []
    with ExitStack() as stack:

        def start(*sources, classes=None, **options):
            settings = LabelOptions(**{"train": False, "classes": classes, **options})
            session = stack.enter_context(open_session([str(Path(s)) for s in sources], settings))
            server, address, _ = stack.enter_context(listening(session, 0))
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            stack.callback(server.shutdown)
            page = stack.enter_context(browser.new_page(viewport={"width": 1000, "height": 600}))
            page.on("pageerror", strays.append)
            page.on("request", lambda r: r.url.startswith(address) or strays.append(r.url))
            page.goto(address)
            return Screen(page, session)

        yield start
    assert not strays
