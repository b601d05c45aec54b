"""How much `yolov3 label` helps, how quick it is, and what a model's unchecked labels are worth."""

import math
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import cyclopts
import numpy as np

import yolov3
from benchmarks.common import SHARED, report
from benchmarks.labeller import Visit, browser_page, label_one, labelling
from utils.boxes import as_boxes
from yolov3.data.dataset import Dataset, Sample
from yolov3.data.splits.assign import with_validation
from yolov3.labelling.guesses import guess_from
from yolov3.labelling.training import Steps
from yolov3.support.name_files import write_classes

SETS = ("raccoon", "bccd", "cards", "aquarium")
MIN_NO_DRAWING, MAX_FALSE, MAX_NEXT_MILLISECONDS, MAX_START_SECONDS = 0.6, 0.2, 200, 5
_BATCH = 4

app = cyclopts.App()


@app.command
def suggestions(sets: Sequence[str] = SETS, seconds: float = 10) -> None:
    """The objects in images 41 to 100 that need no drawing, and the time to the next image."""
    rows, shares, waits = [], [], list[float]()
    for name in sets:
        visits = _label(yolov3.load_dataset(SHARED / "data" / name), 100, seconds, 0)
        right = sum(visit.right for visit in visits[40:])
        objects = sum(len(visit.sample.boxes) for visit in visits[40:])
        suggested = sum(visit.suggestions for visit in visits[40:])
        shares.append((right / objects, 1 - right / suggested if suggested else 0))
        own = [visit.milliseconds_to_next for visit in visits if visit.was_training]
        waits += own
        rows.append(_row(name, shares[-1], own))
    no_drawing, false = np.mean(shares, axis=0)
    rows.append(_row("Mean", (no_drawing, false), waits))
    rows.append(["Target", f"{MIN_NO_DRAWING:.0%}", f"{MAX_FALSE:.0%}", "", MAX_NEXT_MILLISECONDS])
    is_quick = np.percentile(waits, 95) < MAX_NEXT_MILLISECONDS
    header = ["", "Need no drawing", "False", "Next image while training, median ms", "95%"]
    report(header, rows, bool(no_drawing >= MIN_NO_DRAWING and false <= MAX_FALSE and is_quick))


@app.command
def order(
    sets: Sequence[str] = SETS,
    seeds: int = 3,
    seconds: float = 10,
    steps: int = 300,
) -> None:
    """Test AP from the first 60 images of the page's order, and from 60 random ones."""
    rows, scores = [], []
    for name in sets:
        dataset = yolov3.load_dataset(SHARED / "data" / name)
        for seed in range(seeds):
            ours = [visit.sample for visit in _label(dataset, 60, seconds, seed)]
            pair, objects = [], []
            for samples in (ours, _shuffled(dataset, seed)[:60]):
                with _scratch_folder():
                    chosen = replace(dataset, splits={"train": samples})
                    model = _trained(chosen, steps, seed)
                    pair.append(yolov3.evaluate(model, dataset, split="test").ap)
                objects.append(sum(len(sample.boxes) for sample in samples))
            scores.append(pair)
            rows.append([f"{name}, seed {seed}", *(f"{ap:.3f}" for ap in pair), *objects])
    page, random = np.mean(scores, axis=0)
    rows.append(["Mean", f"{page:.3f}", f"{random:.3f}", "", ""])
    header = ["Test AP", "The page's order", "Random", "Objects in the page's order", "In random"]
    report(header, rows, bool(page > random))


@app.command
def start() -> None:
    """From the command to the first image, for 10,000 photos and for an hour of video."""
    seconds = {}
    with _scratch_folder(), browser_page() as page:
        Path("photos").mkdir()
        photos = sorted((SHARED / "data/bccd/JPEGImages").iterdir())
        for number in range(10_000):
            shutil.copyfile(photos[number % len(photos)], f"photos/{number}.jpg")
        _repeat_for_an_hour(SHARED / "data/video/car-detection.mp4", Path("hour.mp4"))
        for source in ("photos", "hour.mp4"):
            begun = time.monotonic()
            with labelling(page, source):
                seconds[source] = time.monotonic() - begun
    row = [*(f"{each:.1f} s" for each in seconds.values()), f"{MAX_START_SECONDS} s"]
    met = max(seconds.values()) < MAX_START_SECONDS
    report(["10,000 photos", "An hour of video", "Target"], [row], met)


@app.command
def unchecked(
    sets: Sequence[str] = SETS,
    seeds: int = 1,
    checked: int = 35,
    steps: int = 300,
) -> None:
    """Test AP from a few checked images, alone and with that model's labels for all the others."""
    rows = []
    for name in sets:
        dataset = yolov3.load_dataset(SHARED / "data" / name)
        for seed in range(seeds):
            samples = _shuffled(dataset, seed)
            alone = with_validation(replace(dataset, splits={"train": samples[:checked]}))
            with _scratch_folder():
                first = _trained(alone, steps, seed)
                guessed = list(_guessed(first, samples[checked:], dataset.classes))
                splits = alone.splits | {"train": alone.splits["train"] + guessed}
                second = _trained(replace(alone, splits=splits), steps, seed)
                scores = [yolov3.evaluate(each, dataset, split="test") for each in (first, second)]
            figures = [f"{each.ap:.3f} / {each.ap50:.3f}" for each in scores]
            rows.append([f"{name}, seed {seed}", len(guessed), *figures])
    report(["Test AP / AP50", "Unchecked images", "Without them", "With them"], rows, True)


@contextmanager
def _scratch_folder() -> Iterator[None]:
    """A new working folder, with any weights that `model_data/` has in the present one."""
    weights = Path("model_data").absolute()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("model_data").symlink_to(weights)
        yield


def _shuffled(dataset: Dataset, seed: int) -> list[Sample]:
    """All but the test images."""
    samples = [each for name in ("train", "val") for each in dataset.splits.get(name, ())]
    return [samples[index] for index in np.random.default_rng(seed).permutation(len(samples))]


def _label(dataset: Dataset, images: int, seconds: float, seed: int) -> list[Visit]:
    """Label a bare copy of the photos. The page's chance goes by names, which the seed sets."""
    truth = {
        f"{seed}-{number:04}{sample.image.suffix}": sample
        for number, sample in enumerate(_shuffled(dataset, seed))
    }
    with _scratch_folder(), browser_page() as page:
        Path("photos").mkdir()
        for name, sample in truth.items():
            shutil.copyfile(sample.image, Path("photos", name))
        write_classes(Path("names.txt"), dataset.classes)
        with labelling(page, "photos", "--classes", "names.txt"):
            begun = time.monotonic()
            return [
                label_one(page, truth, dataset.classes, begun + seconds * (number + 1))
                for number in range(images)
            ]


def _row(name: str, shares: Sequence[float], waits: Sequence[float]) -> list[object]:
    milliseconds = np.percentile(waits, [50, 95])
    return [name, *(f"{each:.0%}" for each in shares), *(f"{each:.0f}" for each in milliseconds)]


def _repeat_for_an_hour(source: Path, target: Path) -> None:
    with av.open(source) as clip, av.open(target, "w") as hour:
        track = clip.streams.video[0]
        copy, length = hour.add_stream_from_template(track), track.duration or 0
        packets = [(each, each.pts, each.dts) for each in clip.demux(track) if each.size]
        for turn in range(math.ceil(3600 / (length * (track.time_base or Fraction(1))))):
            for packet, pts, dts in packets:
                again = av.Packet(bytes(packet))
                again.pts, again.dts = (each + turn * length for each in (pts or 0, dts or 0))
                again.time_base, again.is_keyframe = packet.time_base, packet.is_keyframe
                again.stream = copy
                hour.mux(again)


def _trained(dataset: Dataset, steps: int, seed: int) -> Path:
    """For a number of steps, not minutes, so that a busy machine gives the same result."""
    run = yolov3.train(dataset, batch_size=_BATCH, seed=seed, callbacks=[Steps(steps)])
    return run.best


def _guessed(model: Path, samples: Sequence[Sample], classes: Sequence[str]) -> Iterator[Sample]:
    """The labels that `predict --labels` would write, but not marked, so that they are learned."""
    detector, names = yolov3.load(model), {name: name for name in classes}
    for sample in samples:
        found = guess_from(detector.predict(sample.image), names, detector.confidence).annotations
        if found:
            boxes = as_boxes([each.box for each in found])
            class_ids = np.array([classes.index(each.name) for each in found])
            unset = np.zeros(len(found), bool)
            yield Sample(sample.image, sample.size, boxes, class_ids, unset, unset)


if __name__ == "__main__":
    app()
