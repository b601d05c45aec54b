"""The page in a real browser, by mouse and keyboard."""

import errno
from pathlib import Path

import pytest

import yolov3
from tests.helpers import objects, save_image, voc_xml, write
from tests.labelling.clients import save_clip
from yolov3.counting.regions import read_regions

pytestmark = pytest.mark.slow

NASTY = '<img src=x onerror="document.title=1">'


def on_disk(screen, folder="set"):
    screen.saved()
    return objects(yolov3.load_dataset(folder))[Path(screen.name).stem]


def test_drawing_and_editing_boxes(screen):
    for name in "ab":
        save_image(f"set/{NASTY}{name}.jpg")
    user = screen("set")
    assert user.name.startswith(NASTY)
    user.drag(30, 20, 10, 10)
    user.shows("#chooser[open]", "")
    user.type(NASTY)
    user.shows("#classes", NASTY)
    assert on_disk(user) == [(NASTY, [10, 10, 30, 20])]
    assert user.page.locator("img").count() == 1

    user.drag(20, 15, 25, 17)
    user.drag(35, 22, 70, 30)  # a corner, past the edge
    user.press("ArrowUp")
    assert on_disk(user) == [(NASTY, [15, 11, 64, 29])]

    user.page.click("#add-class input")
    user.type("wade")  # whose letters are all commands
    user.shows("#classes", "wade")
    user.press("w")
    user.drag(20, 15, 28, 25)
    user.press("x")
    assert on_disk(user)[1] == ("wade", [20, 15, 28, 25])
    assert list(yolov3.load_dataset("set").samples[0].difficult) == [False, True]

    user.click(50, 20)
    user.press("2")
    user.click(24, 20)
    user.press("Delete")
    assert on_disk(user) == [("wade", [15, 11, 64, 29])]
    user.press("Control+z", "Control+z", "Control+Shift+z")
    assert [name for name, _ in on_disk(user)] == ["wade", "wade"]

    before = user.place(40, 40)
    user.page.mouse.move(*before)
    user.press("+", "+")
    assert user.place(40, 40) == pytest.approx(before, abs=1) and user.place(0, 0)[0] < 0
    user.drag(40, 40, 45, 35, button="right")
    user.drag(32, 35, 38, 42)
    assert on_disk(user)[2] == ("wade", [32, 35, 38, 42])

    user.press("e")
    user.shows("#message", "delete them first")
    first, second = user.name, user.go("Space")
    user.press("Space")
    user.shows("#message", "press E")
    user.go("e")
    user.shows("#placeholder", "Every image is checked")
    found = objects(yolov3.load_dataset("set"))
    assert (len(found[Path(first).stem]), found[Path(second).stem]) == (3, [])


def test_suggestions_are_saved_only_when_accepted(screen, stub_model):
    for name in "abc":
        save_image(f"set/{name}.jpg")
    user = screen("set", classes=["cat"], model="first")
    user.shows(".box.suggested", "cat 90%")
    dashes = "box => getComputedStyle(box).strokeDasharray"
    assert user.page.locator(".box .outline").evaluate(dashes) != "none"
    user.drag(45, 35, 60, 45)
    assert len(on_disk(user)) == 2
    user.press("Control+z")
    user.saved()
    assert not list(Path("set").glob("*.xml"))

    accepted = user.go("d")
    user.go("Space")
    stub_model.objects[:] = [("cat", (9, 9, 40, 30), 0.6)]  # the accepted label bears it out
    user.session._use(Path("second"))
    user.shows(".box.suggested", "cat 60%")
    assert objects(yolov3.load_dataset("set")) == {accepted[0]: [("cat", [8, 8, 40, 30])]}
    assert user.go("a") == accepted
    assert user.page.locator(".box .outline").evaluate(dashes) == "none"
    user.shows("#classes .number", "1")


def test_an_edit_that_cannot_be_saved_is_kept_on_screen(screen, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    for name in "ab":
        save_image(f"set/{name}.jpg")
        write(f"set/{name}.xml", voc_xml(("fox", [1, 1, 9, 9])))
    user = screen("set")
    with monkeypatch.context() as full_disk:
        full_disk.setattr("os.fsync", fail)
        user.drag(20, 20, 30, 30)
        user.shows("#message", "Not saved. No space left")
        with user.page.expect_response(lambda response: response.status == 507):
            user.press("d")
    user.page.click("text=Try again")
    assert (len(on_disk(user)), user.name) == (2, "a.jpg")

    theirs = write("set/a.xml", voc_xml(("owl", [2, 2, 8, 8]))).read_text()
    user.drag(40, 20, 50, 30)
    user.shows("#message", "Another tab or program")
    assert Path("set/a.xml").read_text() == theirs
    user.page.click("text=Load theirs")
    user.shows("#state", "1 box")

    write("set/b.jpg", "not an image")
    user.press("g")
    user.type("b.j")
    user.shows("#placeholder", "is not an image")


def test_stepping_through_likely_mistakes(screen, devkit, trained):
    for label in sorted((devkit / "Annotations").iterdir())[4:]:
        label.unlink()
    for name in ("0000", "0001"):
        write(devkit / f"Annotations/{name}.xml", voc_xml(size=(256, 256)))
    user = screen(devkit, model=str(trained.best))
    user.page.select_option("#order", "mistakes")
    user.shows(".mistake >> nth=0", "Missing")
    assert Path(user.name).stem in ("0000", "0001")
    user.press("y")
    assert len(on_disk(user, devkit)) == 1


def test_drawing_lines_and_zones(screen):
    user = screen(save_clip("gate.mp4", 2))
    user.page.click("text=Lines and zones")
    user.shows("#count-command", "--regions gate.regions.json")
    user.shows("#regions-hint", "Add a line")
    user.press("l")
    user.drag(5, 10, 60, 10)
    user.press("z")
    for corner in [(10, 20), (30, 20), (30, 40), (10, 20)]:
        user.click(*corner)
    user.drag(30, 40, 35, 45)
    user.page.fill("#shapes input >> nth=0", NASTY)
    user.press("Enter")
    user.shows("#overlay", NASTY)
    user.saved()
    assert read_regions("gate.regions.json").to_dict() == {
        "size": [64, 48],
        "lines": {NASTY: [5, 10, 60, 10]},
        "zones": {"zone 1": [10, 20, 30, 20, 35, 45]},
    }
    user.page.reload()
    user.page.click("text=Lines and zones")
    user.page.click("[aria-label='Delete zone 1']")
    user.saved()
    assert not read_regions("gate.regions.json").zones
