"""Two ways to use the page, by its requests and in a browser, and a model that needs no network."""

from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np

from tests.helpers import blotches
from utils.boxes import as_boxes
from yolov3.detections import Detections
from yolov3.labelling.server import make_app


class Client:
    def __init__(self, session):
        self.session, self.http = session, make_app(session, "token", "key").test_client()

    def ask(self, method, path, status=200, **body):
        response = self.http.open(f"/token/api/{path}", method=method, json=body)
        assert response.status_code == status, response.text
        return response.json

    def id_of(self, name):
        return next(e["id"] for e in self.ask("GET", f"pictures?name={name}")["pictures"])

    def open(self, name):
        return self.ask("GET", f"pictures/{self.id_of(name)}") | {"id": self.id_of(name)}

    def save(self, opened, boxes, status=200):
        path = f"pictures/{opened['id']}"
        return self.ask("PUT", path, status, boxes=boxes, version=opened["version"], finished=True)

    def label(self, index, *boxes):
        return self.save(self.ask("GET", f"pictures/{index}") | {"id": index}, boxes)

    def walk(self, order="useful", limit=10**6):
        """The pictures in the order that they are offered, with the looking ahead done."""
        seen = []
        while len(seen) < limit:
            while self.session.step():
                pass
            if (index := self.ask("POST", "next", order=order, seen=seen)["id"]) is None:
                break
            seen.append(index)
        return [self.session.store.pictures[index] for index in seen]


def box(name, *corners, **more):
    return {"name": name, "box": corners or (4, 4, 20, 20), **more}


class Screen:
    """A browser page, with the mouse in the image's pixels."""

    def __init__(self, page, session):
        self.page, self.session = page, session
        page.wait_for_selector("#picture img, #placeholder:not(:empty)")

    def place(self, x, y):
        image = self.page.locator("#picture img")
        area = image.bounding_box()
        scale = area["width"] / image.evaluate("image => image.naturalWidth")
        return area["x"] + x * scale, area["y"] + y * scale

    def click(self, x, y):
        self.page.mouse.click(*self.place(x, y))

    def drag(self, x1, y1, x2, y2, button="left"):
        start, end = self.place(x1, y1), self.place(x2, y2)
        self.page.mouse.move(*start)
        self.page.mouse.down(button=button)
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up(button=button)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, text):
        self.page.keyboard.insert_text(text)
        self.press("Enter")

    def shows(self, selector, text):
        from playwright.sync_api import expect

        expect(self.page.locator(selector)).to_contain_text(text, timeout=30_000)

    def saved(self):
        self.shows("#saved", "Saved")

    def go(self, key):
        """Press a key that leads to another image, and give that one's name."""
        before = self.name
        self.press(key)
        self.page.locator("#name").get_by_text(before, exact=True).wait_for(state="detached")
        return self.name

    @property
    def name(self):
        return self.page.inner_text("#name")


class StubDetector:
    """Finds the same objects everywhere. In a file named `unsure`, they lie on the threshold."""

    classes, confidence, info = ("cat", "dog", "kite"), 0.25, SimpleNamespace(trained_on=())

    def __init__(self, objects):
        self.objects = list(objects)

    def predict(self, image):
        names, boxes, scores = zip(*self.objects, strict=True)
        scores = np.array(scores, np.float32) * (0.3 if "unsure" in Path(image).name else 1)
        class_ids = np.array([self.classes.index(name) for name in names])
        return Detections(as_boxes(boxes), scores, class_ids, self.classes)


def save_clip(path, seconds, scene=lambda at: int(at * 10), rate=10, codec="libx264"):
    """A video of `blotches`, whose seed at each time `scene` gives."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        settings = {"width": 64, "height": 48, "bit_rate": 400_000}
        stream = container.add_stream(codec, rate, options={"g": "25"}, **settings)
        for number in range(seconds * rate):
            frame = av.VideoFrame.from_ndarray(blotches(seed=scene(number / rate + 1e-6)), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)
