import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import lxml.html
import numpy as np
import pytest

import yolov3
from tests.helpers import write
from tests.training.runs import history
from yolov3.models.formats.keras_file import save_model
from yolov3.models.load import open_model

NASTY = '<img src=x onerror="document.title=1">{{7*7}}'
TEXT_FITS = """[...document.querySelectorAll(".caption:not(.key)")].every(caption => {
    const [ground, text] = ["rect", "text"].map(tag => caption.querySelector(tag).getBBox());
    return ground.x <= text.x && text.x + text.width <= ground.x + ground.width + 1;
})"""


def test_a_run_ends_with_a_report_on_its_best_model(trained, shapes):
    page = lxml.html.parse(trained.report).getroot()
    scores = yolov3.evaluate(trained.best, shapes, split="val")
    assert page.get_element_by_id("map").text == f"{scores.ap50:.3f}"
    curves = page.get_element_by_id("training").findall(".//polyline")
    assert [len(each.get("points").split()) for each in curves] == [len(history(trained))] * 6
    assert str(shapes.parent) not in trained.report.read_text()


def test_the_numbers_on_the_page_agree(command, trained, shapes, monkeypatch):
    def cells(table):
        rows = page.get_element_by_id(table).findall(".//tr")[1:]
        return [[cell.text_content().strip() for cell in row.findall("td")] for row in rows]

    def at(confidence):
        command("evaluate", shapes, "--model", trained.best, "--out", ".", *confidence)
        return lxml.html.parse("report.html").getroot(), json.loads(Path("scores.json").read_text())

    page, scores = at(["--confidence", 0.05])
    matrix = np.array([[int(cell or 0) for cell in row] for row in cells("confusion")])
    right, named = np.trace(matrix[:3, :3]), matrix[:3, :3].sum()
    seen = [int(row[0]) for row in cells("errors")]
    assert seen == [named - right, *matrix[3:].sum(axis=1), matrix[:, -1].sum()]
    assert (matrix[:3].sum(), str(right)) == (
        scores["objects"],
        page.get_element_by_id("correct").text,
    )
    shown = [f"{scores[name]:.3f}" for name in ("precision", "recall", "f1", "ap50", "ap")]
    assert cells("classes")[-1][1:6] == shown
    assert np.mean(matrix.diagonal()[:3] / matrix.sum(axis=0)[:3].clip(1)) == pytest.approx(
        scores["precision"]
    )

    best, peak = (page.get_element_by_id(name).text for name in ("best", "peak"))
    monkeypatch.setattr("yolov3.evaluation.report._MATRIX_CLASSES", 1)
    page, there = at(["--confidence", best])
    assert (f"{there['f1']:.3f}", there["ap"]) == (peak, scores["ap"])
    assert (
        sum(int(cell or 0) for row in cells("confusion")[:2] for cell in row) == scores["objects"]
    )


def test_a_model_that_finds_nothing_still_gets_a_page(command, trained, shapes):
    stored = open_model(trained.best)
    network = stored.build()
    network.layers[-1].bias.assign_sub(network.layers[-1].bias * 0 + 30)
    save_model(network, stored.info, Path("a.keras"))
    result = command("evaluate", shapes, "--model", "a.keras", "--out", "out")
    cause = lxml.html.parse("out/report.html").getroot().get_element_by_id("cause").text_content()
    assert "no confident detection" in cause
    assert cause in result.err


@pytest.mark.slow
def test_the_page_in_a_browser(command, trained, devkit):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    stored = open_model(trained.best)
    save_model(
        stored.build(), replace(stored.info, classes=(NASTY, "square", "x")), Path("a.keras")
    )
    for label in list((devkit / "Annotations").iterdir()):
        text = label.read_text().replace("circle", NASTY.replace("<", "&lt;"))
        write(label.with_stem(label.stem + NASTY), text.replace("triangle", "x"))
        label.unlink()
        image = devkit / f"JPEGImages/{label.stem}.jpg"
        image.rename(image.with_stem(label.stem + NASTY))
    assert command("evaluate", devkit, "--model", "a.keras", "--out", "out").status == 0

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        page, requests, complaints = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address := Path("out/report.html").absolute().as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert (complaints, page.locator("img, script").count()) == ([], 0)
        assert page.locator("#classes th", has_text="onerror").inner_text() == NASTY
        assert NASTY in page.locator(".worst figcaption").first.inner_text()
        assert "was trained on" in page.locator(".alert").inner_text()
        low, _, high = page.inner_text("#interval").split()
        assert float(low) < float(page.inner_text("#map")) < float(high)
        assert page.locator(".worst use").first.bounding_box()["width"] > 300
        assert page.locator(".caption").count() > 0
        assert page.evaluate(TEXT_FITS)
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 400
