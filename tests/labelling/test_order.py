"""Which photos and frames are offered, and which are held out."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import yolov3
from tests.helpers import blotches, save_image
from tests.labelling.clients import box, save_clip
from yolov3.data.splits.assign import with_validation
from yolov3.labelling.checked import checked_dataset, for_training
from yolov3.labelling.clips import GAP_SECONDS, Clip
from yolov3.labelling.order import is_held_out
from yolov3.models.trained_on import image_hashes


def test_varied_photos_come_first_and_every_fifth_is_held_out(client):
    Path("set").mkdir()
    for number in range(60):  # one scene in most, and three rare ones
        scene = blotches(seed=max(0, number // 4 - 11)) // 2 + np.uint8(number % 4)
        Image.fromarray(scene).save(f"set/{max(0, number // 4 - 11)}-{number}.png")
    page = client("set")
    offered = page.walk()
    assert {picture.name[0] for picture in offered[:5]} == set("0123")
    assert [is_held_out(p.image) for p in offered[:10]] == [n % 5 == 2 for n in range(10)]
    assert len(set(offered)) == len(set(page.walk("random"))) == 60


def test_by_name_goes_both_ways_through_checked_images_too(client):
    for name in ("10", "9", "100"):
        save_image(f"set/{name}.jpg")
    page = client("set")
    page.label(1, box("fox"))
    assert page.ask("GET", "pictures/1")["name"] == "10.jpg"
    steps = [(None, False), (0, False), (2, False), (2, True), (0, True)]
    found = [page.ask("POST", "next", order="name", after=a, back=b)["id"] for a, b in steps]
    assert found == [0, 1, None, 1, None]


def test_later_the_model_is_asked_what_it_doubts(client, stub_model):
    for number in range(70):
        save_image(f"set/{'unsure' if number >= 58 else 'sure'}-{number}.jpg", seed=number)
    page = client("set", model="m", classes=["cat"])
    for index in range(10):
        page.label(index, box("cat"))
    assert all("unsure" in picture.name for picture in page.walk(limit=2))


def test_cocos_model_suggests_only_once_a_name_matches(client, stub_model):
    stub_model.objects += [("kite", (1, 1, 9, 9), 0.9)]
    save_image("set/a.jpg")
    page = client("set", classes=["fox"])
    page.walk()
    assert (stub_model.loaded, page.open("a.jpg")["boxes"]) == ([], [])
    page.ask("POST", "classes", name="Cat")
    page.walk()
    assert [each["name"] for each in page.open("a.jpg")["boxes"]] == ["Cat"]
    assert [path.name for path in Path("set").iterdir()] == ["a.jpg"]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.ts", "libx264"), ("a.h264", "libx264"), ("a.avi", "mpeg4")],
)
def test_seeking_finds_the_very_frame(name, codec):
    clip = Clip(save_clip(name, 8, scene=lambda at: int(at * 25), rate=25, codec=codec))
    assert clip.seconds == pytest.approx(8, abs=0.1)
    scenes = np.array([blotches(seed=number) for number in range(200)], float)
    for seconds in (0, 0.52, 2.48, 7.6):
        errors = np.abs(scenes - clip.frame_at(seconds)).mean(axis=(1, 2, 3))
        assert errors.argmin() == round(seconds * 25)


def test_frames_in_which_nothing_moves_are_offered_once(client):
    page = client(save_clip("gate.mp4", 18, scene=lambda at: int(at // 6)))
    assert sorted(picture.origin.seconds // 6 for picture in page.walk()) == [0, 1, 2]
    assert not Path("frames").exists()


def test_only_labelled_frames_are_saved_and_a_later_sitting_finds_them(client):
    clips = save_clip("north/a.mp4", 2), save_clip("south/a.mp4", 2, scene=lambda at: 99)
    page = client(*clips, out=Path("set"))
    page.label(0, box("fox"))
    page.label(7, box("fox"))
    version = page.label(2, box("fox"))["version"]
    page.ask("POST", "pictures/2/revert", version=version)
    assert (len(list(Path("set").iterdir())), len(yolov3.load_dataset("set").samples)) == (4, 2)
    status = client(*clips, out=Path("set")).ask("GET", "status")
    assert (status["checked"], status["pictures"]) == (2, 8)


def test_close_frames_never_fall_in_different_splits(client, command):
    page = client(save_clip("gate.mp4", 36))
    times = {each.image.name: each.origin.seconds for each in page.session.store.pictures}
    for index in range(len(times)):
        page.label(index, box("fox", index, 0, 64, 48))
    datasets = [
        for_training(checked_dataset([Path("frames")], ["fox"], None), None, ()),
        with_validation(yolov3.load_dataset("frames")),
    ]
    assert command("annotate", "frames").status == 0
    for dataset in [*datasets, yolov3.load_dataset("frames")]:
        splits = [[times[s.image.name] for s in each] for each in dataset.splits.values() if each]
        assert len(splits) > 1
        for first, second in combinations(splits, 2):
            assert np.abs(np.subtract.outer(first, second)).min() >= GAP_SECONDS


def test_validation_leaves_out_what_the_start_has_learned(devkit):
    checked = checked_dataset([devkit], ["circle", "square", "triangle"], None)
    val = [sample.image for sample in for_training(checked, None, ()).splits["val"]]
    assert val == [sample.image for sample in checked.samples if is_held_out(sample.image)]
    later = for_training(checked, val[0], image_hashes(val[1:2]))
    assert ([s.image for s in later.splits["val"]], len(later.samples)) == (val[2:], 39)


def test_a_sets_own_split_is_kept(devkit, command):
    command("annotate")
    own = yolov3.load_dataset(devkit)
    ours = for_training(checked_dataset([devkit], own.classes, None), None, ())
    for split in ("train", "val"):
        assert {s.image for s in ours.splits[split]} == {s.image for s in own.splits[split]}
