"""A scripted user of `yolov3 label`, who draws the true labels with a real browser's mouse."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from playwright.sync_api import Page, sync_playwright

from utils.boxes import as_boxes, iou
from yolov3.data.dataset import Sample

_RIGHT_IOU = 0.6
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# From a key press to the first paint after the next image and its boxes are in place.
_STOPWATCH = """() => {
    window.shown = new Promise((resolve) => {
        let start;
        const stop = () => setTimeout(() => resolve(performance.now() - start));
        addEventListener("keydown", (event) => { start = event.timeStamp; }, { once: true });
        new MutationObserver(() => requestAnimationFrame(stop))
            .observe(document.getElementById("picture"), { childList: true });
    });
}"""


class Visit(NamedTuple):
    """What the labeller met at one image."""

    sample: Sample
    suggestions: int
    right: int
    """The suggestions with an object's class and IoU 0.6, one for each object at most."""
    milliseconds_to_next: float
    was_training: bool


@contextmanager
def browser_page() -> Iterator[Page]:
    """At a laptop's size."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield browser.new_page(viewport={"width": 1366, "height": 700})


@contextmanager
def labelling(page: Page, *arguments: str | Path) -> Iterator[None]:
    """Inside, the command runs and the page shows its first image."""
    command = [sys.executable, "-m", "yolov3", "label", *arguments, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            page.goto(server.stdout.readline().strip())
            page.wait_for_selector("#picture img")
            yield
        finally:
            server.terminate()


def label_one(page: Page, truth: dict[str, Sample], classes: Sequence[str], until: float) -> Visit:
    """Score the suggestions, draw the true boxes in their place, and go on at the time `until`."""
    name = page.inner_text("#name")
    sample = truth[name]
    (listed,) = _ask(page, f"pictures?name={name}")["pictures"]
    suggested = _ask(page, f"pictures/{listed['id']}")["boxes"]

    area = page.locator("#picture img").bounding_box()
    assert area
    corners = sample.boxes.reshape(-1, 2, 2) * area["width"] / sample.size[0]
    corners += area["x"], area["y"]
    page.keyboard.press("r")
    for class_id, box in zip(sample.class_ids, corners, strict=True):
        start, end = box.tolist()
        page.keyboard.press("w")
        page.keyboard.press(str(class_id + 1))
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end)
        page.mouse.up()

    page.wait_for_timeout(1000 * max(0, until - time.monotonic()))
    is_training = _ask(page, "status")["training"]["progress"] is not None
    page.evaluate(_STOPWATCH)
    page.keyboard.press("Space" if page.locator(".box").count() else "e")
    right = _right(suggested, sample, classes)
    return Visit(sample, len(suggested), right, page.evaluate("window.shown"), is_training)


def _ask(page: Page, path: str) -> Any:
    return page.request.get(f"{page.url}api/{path}").json()


def _right(suggested: list[dict[str, Any]], sample: Sample, classes: Sequence[str]) -> int:
    overlaps = iou(as_boxes([each["box"] for each in suggested]), sample.boxes)
    free = np.ones(len(sample.boxes), bool)
    for each, row in zip(suggested, overlaps, strict=True):  # best score first
        fitting = row * free * (sample.class_ids == classes.index(each["name"]))
        if fitting.max(initial=0) >= _RIGHT_IOU:
            free[fitting.argmax()] = False
    return int((~free).sum())
