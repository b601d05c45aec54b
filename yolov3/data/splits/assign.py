"""Assigns images to splits, repeatably.

Near copies stay together, and each split gets every class if it can.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from itertools import compress
from pathlib import Path

import numpy as np

from utils.boxes import Array
from yolov3.data.checks.duplicates import (
    NEARLY_SAME,
    fingerprints,
    group_alike,
    joined_groups,
    members_of,
)
from yolov3.data.dataset import UNSPLIT, Dataset, Sample
from yolov3.data.frame_names import clip_part
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, some


def held_out_share(split: str, images: int) -> int:
    """How many images a split should get: a tenth, but more validation images in a small set."""
    if split == "test":
        return images // 10
    return max(1, round(max(images / 10, min(images / 5, 20))))


def assign_splits(
    samples: Sequence[Sample], known: Sequence[str | None], held_out: Collection[str], seed: int
) -> list[str]:
    """Choose "train", "val" or "test" for each sample.

    `known` has each sample's present split, which it keeps, or None. Samples with None fill the
    splits named in `held_out`, and the rest go to "train". An image that a model labelled is never
    held out, or the model would be scored on its own answers.
    """
    if all(known):
        return [split for split in known if split]
    prints, _ = fingerprints(samples)
    same_clip = _pairs_from_one_clip(samples)
    enough = held_out_share("val", sum(not sample.model_labelled for sample in samples)) / 2
    # Frames of one video can all be alike; then only a stricter test leaves any to hold out.
    for similarity in (NEARLY_SAME, 0.95, 0.99, 0.999, np.inf):
        groups = members_of(joined_groups(group_alike(prints, similarity), *same_clip))
        splits = _assign_groups(samples, known, groups, held_out, seed)
        if "val" in known or "val" not in held_out or splits.count("val") >= enough:
            break
    if similarity > NEARLY_SAME and "val" in splits:
        log.warning(
            "Most of these images are nearly the same, so validation resembles training and its"
            " scores will be too high. Add more varied images."
        )
    return splits


def _pairs_from_one_clip(samples: Sequence[Sample]) -> Array:
    """Index pairs (2, N) that link each saved video frame to the first of its part of the clip."""
    first: dict[object, int] = {}
    parts = enumerate(clip_part(sample.image) for sample in samples)
    pairs = [(index, first.setdefault(part, index)) for index, part in parts if part]
    return np.array(pairs, int).reshape(-1, 2).T


def warn_of_absent_classes(dataset: Dataset) -> None:
    """Name the classes that have boxes, but none in some split."""
    counts = {split: dataset.box_counts(split) for split in dataset.splits if dataset.splits[split]}
    for split, boxes in counts.items():
        if absent := list(compress(dataset.classes, (boxes == 0) & (sum(counts.values()) > 0))):
            log.warning(
                f"The {split} split has no boxes of: {some(absent, 20)}. Label more of them."
            )


def seeded_validation(samples: Sequence[Sample], seed: int = 0) -> list[str]:
    """Choose validation images among training images: "train" or "val" for each sample."""
    return assign_splits(samples, [None] * len(samples), ["val"], seed)


def with_validation(
    dataset: Dataset, assign: Callable[[Sequence[Sample]], list[str]] = seeded_validation
) -> Dataset:
    """The set as training uses it: a `train` and a `val` split that share no image.

    If `val` has no boxes, `assign` takes it from the training images. The default is seeded, so
    training, `evaluate --split val` and `yolov3 dataset` all hold out the same images. Raises
    `UserError` if the set has too few labelled images.
    """
    train = dataset.splits.get("train") or dataset.splits.get(UNSPLIT) or []
    val = dataset.splits.get("val", [])
    held_out = {sample.image.resolve() for sample in val}
    apart = [sample for sample in train if sample.image.resolve() not in held_out]
    if train and not apart:
        log.warning("Every training image is also a validation image, so scores will be too high.")
    elif len(apart) < len(train):
        log.warning(
            f"Not training on {count(len(train) - len(apart), 'image')} that val lists too."
        )
    train = apart or train
    if not any(sample.counted.any() for sample in train):
        raise UserError(
            f"{dataset.path} has no training images with boxes. Name the whole data set."
        )
    if not any(sample.counted.any() for sample in val):
        splits = assign(train)
        taken = [sample for sample, split in zip(train, splits, strict=True) if split == "val"]
        if not any(sample.counted.any() for sample in taken):
            raise UserError(
                f"{dataset.path} has too few labelled images to validate on. Label more, or confirm"
                " some that a model labelled."
            )
        log.info(f"No validation split: holding out {len(taken)} of {len(train)} training images.")
        train = [sample for sample, split in zip(train, splits, strict=True) if split == "train"]
        val = val + taken
    return replace(dataset, splits={"train": train, "val": val})


def held_out_images(datasets: Iterable[Dataset]) -> set[Path]:
    """The real paths of the images that a training run on these sets only validates on.

    A set that is too small to train on holds out nothing.
    """
    held_out = set()
    for dataset in datasets:
        with suppress(UserError):
            splits = with_validation(dataset).splits
            train, val = ({s.image.resolve() for s in splits[name]} for name in ("train", "val"))
            held_out |= val - train
    return held_out


def _assign_groups(
    samples: Sequence[Sample],
    known: Sequence[str | None],
    groups: Sequence[list[int]],
    held_out: Collection[str],
    seed: int,
) -> list[str]:
    """As `assign_splits`, for given groups of sample indices that must stay together."""
    splits = [split or "train" for split in known]
    free = []
    for members in groups:
        if known_splits := Counter(splits[i] for i in members if known[i]):
            for i in members:
                splits[i] = known[i] or known_splits.most_common(1)[0][0]
        elif not any(samples[i].model_labelled for i in members):
            free.append(members)
    # By a hash of the name, so that adding an image does not reorder the others.
    free.sort(
        key=lambda group: sha256(f"{seed} {samples[group[0]].image.name!a}".encode()).digest()
    )
    classes_of = [set(sample.class_ids[sample.counted].tolist()) for sample in samples]

    def images_by_class(members: Iterable[int]) -> Counter[int]:
        return Counter(class_id for i in members for class_id in classes_of[i])

    def candidates() -> Iterator[tuple[list[int], Counter[int]]]:
        return ((group, images_by_class(group)) for group in free if splits[group[0]] == "train")

    def hold_out(members: list[int], split: str) -> None:
        for i in members:
            splits[i] = split
        to_train_on.subtract(images_by_class(members))

    to_train_on = images_by_class(i for i, each in enumerate(splits) if each == "train")
    checked = sum(not sample.model_labelled for sample in samples)
    for split in held_out:
        vacancies = held_out_share(split, checked) - splits.count(split)
        covered = set(images_by_class(i for i, each in enumerate(splits) if each == split))
        for new_classes_only in (True, False):
            for members, classes in candidates():
                leaves_some = all(to_train_on[c] > images for c, images in classes.items())
                is_wanted = not (new_classes_only and covered.issuperset(classes))
                if leaves_some and is_wanted and len(members) <= vacancies:
                    hold_out(members, split)
                    vacancies -= len(members)
                    covered.update(classes)
        # A split that is full already still takes its share of a class that it lacks.
        lacking = to_train_on.keys() - covered if held_out_share(split, checked) else ()
        wanted = Counter({c: max(1, held_out_share(split, to_train_on[c])) for c in lacking})
        for members, classes in candidates():
            leaves_half = all(to_train_on[c] >= 2 * images for c, images in classes.items())
            if leaves_half and wanted & classes:
                hold_out(members, split)
                wanted -= classes
    return splits
