from dataclasses import replace

import numpy as np
import pytest

from tests.counting.helpers import SIZE, box_at, detected
from utils.boxes import area, intersection
from yolov3.counting.privacy import Cover
from yolov3.media.frame import Frame

IMAGE = np.zeros((*SIZE[::-1], 3), np.uint8)


def hidden(cover, seconds, faint=(), reported=()):
    found = replace(detected(reported), near_misses=detected(faint))
    return cover.boxes(replace(found, origin=Frame(IMAGE, seconds=seconds)))


@pytest.mark.parametrize("rate", [5, 25])
@pytest.mark.parametrize(("speed", "speed_in_gap"), [(0, 0), (200, 200), (200, 0)])
def test_a_faint_object_is_covered_from_its_first_box_and_through_a_gap(speed, speed_in_gap, rate):
    cover = Cover([0])
    assert not len(hidden(cover, 0))
    for seconds in np.arange(1, 2 * rate) / rate:
        box = box_at(100 + speed * min(seconds, 1) + speed_in_gap * max(seconds - 1, 0), score=0.06)
        boxes, true = hidden(cover, seconds, [box] if seconds <= 1 else []), np.array([box[:4]])
        assert intersection(true, boxes).max() > 0.95 * area(true)[0]


def test_nothing_is_held_for_other_classes_other_images_or_for_long():
    cover = Cover([0])
    assert len(hidden(cover, None, reported=[box_at(100), box_at(300, class_id=1)])) == 1
    assert not len(hidden(cover, None))
    held = [len(hidden(cover, number / 10, [box_at(100)] * (number < 2))) for number in range(20)]
    assert (held[10], held[-1]) == (1, 0)
