"""Finds images that are the same or nearly the same, in close to linear time.

Mirrored and turned copies count too. Under a fixed camera all images look alike, so two images must
also hold the same objects in the same places.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from utils.boxes import Array, centres, sides
from yolov3.data.dataset import Sample
from yolov3.data.grouping import grouped
from yolov3.media.images import decoded_bytes, read_image
from yolov3.support.errors import UserError
from yolov3.support.messages import count, progress, some
from yolov3.support.threads import map_ahead

NEARLY_SAME = 0.9
"""A correlation between thumbnails. Unrelated images of one subject stay under about 0.7."""

_SAME_PIXELS = 0.9999  # a copy, whatever its labels say
_SAME_OBJECTS = 0.75
_SIDE, _CLASS_PLANES = 16, 4
_ORDERINGS, _BITS, _BLOCK = 12, 24, 256
_COMPARED, _WORTH_COMPARING = 2, 0.7


class Fingerprints(NamedTuple):
    """Two small maps of each image: one of its pixels, and one of its labelled objects.

    Each array is (images, rows, columns, planes), so that a map can be mirrored and turned. Each
    map has a length of 1 as a vector.
    """

    pixels: Array
    objects: Array


def fingerprints(samples: Sequence[Sample]) -> tuple[Fingerprints, dict[Path, str]]:
    """Compute the samples' fingerprints.

    Also returns a message for each image that could not be decoded. Its pixel map is all zeros.
    """
    prints = Fingerprints(
        np.zeros((len(samples), _SIDE, _SIDE, 1), np.float32),
        np.zeros((len(samples), _SIDE // 2, _SIDE // 2, _CLASS_PLANES), np.float32),
    )
    classes = 1 + max((sample.class_ids.max(initial=0) for sample in samples), default=0)
    codes = _class_codes(classes)
    problems = {}
    images = [sample.image for sample in samples]
    thumbnails = map_ahead(_thumbnail, images, partial(decoded_bytes, at_least=2 * _SIDE))
    thumbnails = iter(progress(thumbnails, "Comparing", "image", total=len(samples)))
    for sample, thumbnail, pixels, objects in zip(samples, thumbnails, *prints, strict=True):
        objects[:] = _object_map(sample, codes)
        if isinstance(thumbnail, str):
            problems[sample.image] = thumbnail
        else:
            pixels[..., 0] = thumbnail
    return prints, problems


def group_alike(prints: Fingerprints, similarity: float = NEARLY_SAME) -> Array:
    """Give each image a group number, (N,). Alike images share one, also through a chain of them.

    Comparing all pairs would be slow. Sorting by the signs of random projections brings alike
    images close together. So each image is compared only within its block of a few such orders, and
    in full only with the likeliest there.
    """
    rng = np.random.default_rng(0)
    pixels, objects = map(_without_orientation, prints)
    groups = np.arange(len(pixels))
    for keys in (pixels, _unit(np.hstack([pixels, objects]))) * (_ORDERINGS // 2):
        projected = keys @ rng.standard_normal((keys.shape[1], _BITS), np.float32)
        order = np.lexsort([projected[:, 0], *(projected > 0).T])
        pairs = [np.zeros((2, 0), int)]
        for block in np.split(order, range(rng.integers(_BLOCK, 2 * _BLOCK), len(order), _BLOCK)):
            near = (keys[block] @ keys[block].T) * (groups[block, None] != groups[block])
            likeliest = np.argsort(-near)[:, :_COMPARED]
            rows, ranks = np.nonzero(np.take_along_axis(near, likeliest, 1) > _WORTH_COMPARING)
            first, second = block[rows], block[likeliest[rows, ranks]]
            alike = _are_alike(prints, first, second, similarity)
            pairs.append(np.stack([first[alike], second[alike]]))
        groups = joined_groups(groups, *np.concatenate(pairs, axis=1))
    return groups


def members_of(groups: Array) -> list[list[int]]:
    """The indices of each group's images, given the group number of each image."""
    return list(grouped(range(len(groups)), groups.tolist().__getitem__).values())


def leak_warning(splits: Mapping[str, Sequence[Sample]], prints: Fingerprints) -> str | None:
    """A warning that names the images with a near copy in another split, or None.

    `prints` are the fingerprints of all the splits' samples, in order.
    """
    members = [(split, sample.image) for split, samples in splits.items() for sample in samples]
    groups = ([members[i] for i in group] for group in members_of(group_alike(prints)))
    mixed = [group for group in groups if len(dict(group)) > 1]
    if not mixed:
        return None
    examples = [
        " ~ ".join(f"{image.name} ({split})" for split, image in dict(group).items())
        for group in mixed
    ]
    return (
        f"{count(sum(map(len, mixed)), 'image')} are the same or nearly the same as one in"
        " another split, so scores will be too high. Each line shows such a group:\n  "
        + some(examples, 10, "\n  ")
    )


def _thumbnail(image: Path) -> Array | str:
    try:
        grey = cv2.cvtColor(read_image(image, at_least=2 * _SIDE), cv2.COLOR_RGB2GRAY)
    except UserError as error:
        return str(error)
    small = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    # Without the broad light and shade, which unrelated images of one kind share.
    detail = small - cv2.GaussianBlur(small, (0, 0), 2)
    return detail / max(float(np.linalg.norm(detail)), 1.0)


def _class_codes(classes: int) -> Array:
    """A unit vector for each class. Each is chosen as far as possible from those before it."""
    choices = np.random.default_rng(0).standard_normal((256, _CLASS_PLANES))
    choices /= np.linalg.norm(choices, axis=1, keepdims=True)
    codes = choices[:1]
    while len(codes) < min(classes, len(choices)):
        codes = np.vstack([codes, choices[(choices @ codes.T).max(axis=1).argmin()]])
    return np.resize(codes, (classes, _CLASS_PLANES))


def _object_map(sample: Sample, class_codes: Array) -> Array:
    """Draw a blob for each object, of its size, along its class's vector."""
    side = _SIDE // 2
    boxes = sample.boxes * side / (sample.size * 2)
    distances = np.arange(side) + 0.5 - centres(boxes)[..., None]
    blobs = np.exp(-((distances / np.maximum(sides(boxes) / 4, 0.5)[..., None]) ** 2) / 2)
    blobs /= np.linalg.norm(blobs, axis=-1, keepdims=True)
    planes = np.einsum("nx,ny,nc->yxc", blobs[:, 0], blobs[:, 1], class_codes[sample.class_ids])
    planes += 1e-3 - planes.mean(axis=(0, 1))  # crowded images would otherwise all be alike
    return planes / np.linalg.norm(planes)


def _orientations(maps: Array) -> list[Array]:
    """Maps (N, rows, columns, planes) in each of the eight mirrorings and quarter turns."""
    return [np.rot90(each, turns, (1, 2)) for each in (maps, maps[:, ::-1]) for turns in range(4)]


def _without_orientation(maps: Array) -> Array:
    """A unit vector for each map that does not change when the map is mirrored or turned."""
    half = maps.shape[1] // 2
    # Rectified, or opposite sides could cancel out.
    folded = sum(np.maximum(each[:, :half, :half], 0) for each in _orientations(maps))
    keys = np.reshape(folded, (len(maps), half * half * maps.shape[-1]))
    return _unit(keys - keys.mean(axis=1, keepdims=True))


def _unit(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-4)


def _are_alike(prints: Fingerprints, first: Array, second: Array, similarity: float) -> Array:
    def correlations(maps: Array) -> Array:
        ours = maps[first]
        return np.array([np.einsum("nyxc,nyxc->n", ours, e) for e in _orientations(maps[second])])

    pixels, objects = map(correlations, prints)
    alike = (pixels >= similarity) & ((objects >= _SAME_OBJECTS) | (pixels >= _SAME_PIXELS))
    return np.asarray(alike.any(axis=0))


def joined_groups(groups: Array, first: Array, second: Array) -> Array:
    """Merge the group of image `first[i]` with that of image `second[i]`, for every i.

    `groups` (N,) gives each image the lowest index in its group, and is changed in place.
    """
    while (apart := groups[first] != groups[second]).any():
        first, second = first[apart], second[apart]
        one, other = groups[first], groups[second]
        np.minimum.at(groups, np.maximum(one, other), np.minimum(one, other))
        while not np.array_equal(groups, groups[groups]):
            groups = groups[groups]
    return groups
