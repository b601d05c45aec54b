from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest

from tests.evaluation.stubs import score
from tests.helpers import detections, random_boxes, sample
from yolov3.evaluation.bootstrap import middle_95, resampled_ap
from yolov3.evaluation.coco import Matcher
from yolov3.evaluation.diagnosis import likely_cause
from yolov3.evaluation.error_analysis import ERRORS, Kind, Matches
from yolov3.evaluation.results import Results

A, B, FAR = [0, 0, 100, 100], [200, 200, 300, 300], [500, 500, 600, 600]
LOOSE_B = [250, 200, 350, 300]
HALF = 51 / 101  # of COCO's points of recall


@pytest.mark.parametrize(
    ("kind", "found", "ap"),
    [
        (Kind.LOOSE_BOX, detections([A, LOOSE_B], [0.9, 0.8]), HALF),
        (Kind.WRONG_CLASS, detections([A, B], [0.9, 0.8], [0, 1]), HALF),
        (Kind.SECOND_CLASS, detections([B, A, B], [0.9, 0.8, 0.7], [1, 0, 0]), 1),
        (Kind.DUPLICATE, detections([A, A, B], [0.9, 0.8, 0.7]), HALF + (1 - HALF) * 2 / 3),
        (Kind.BACKGROUND, detections([FAR, A, B], [0.9, 0.8, 0.7]), 2 / 3),
        (Kind.MISSED, detections([A, LOOSE_B], [0.9, 0.1]), HALF),
    ],
)
def test_each_error_is_named_and_fixing_it_alone_gains_all(kind, found, ap):
    matches = Matches(Matcher([sample([A, B])], [found]), threshold=0.5)
    assert [matches.count(each) for each in ERRORS] == [each == kind for each in ERRORS]
    assert [matches.mean_ap(each) for each in ERRORS] == pytest.approx(
        [1 if each == kind else ap for each in ERRORS]
    )


def noisy_set(seed, images):
    rng, samples, found = np.random.default_rng(seed), [], []
    for _ in range(images):
        truth = random_boxes(rng, count := rng.integers(0, 5))
        class_ids = rng.integers(0, 3, count)
        samples.append(sample(truth, class_ids, *(rng.random((2, count)) < 0.1)))
        boxes = np.vstack([truth + rng.normal(0, 2, truth.shape), random_boxes(rng, 2)])
        guesses = np.append(np.where(rng.random(count) < 0.8, class_ids, 0), [1, 2])
        found.append(detections(boxes, rng.random(count + 2), guesses))
    return samples, found


@pytest.mark.parametrize("seed", range(10))
def test_the_analysis_agrees_with_the_scores_and_counts_everything_once(seed):
    samples, found = noisy_set(seed, 15)
    matches, scores = Matches(Matcher(samples, found), 0.3), score(samples, found, "abc", 0.3)
    assert matches.mean_ap() == pytest.approx(scores.ap50)
    assert all(scores.ap50 - 1e-9 <= matches.mean_ap(kind) <= 1 for kind in ERRORS)
    pairs = matches.confusion()
    assert sum(n for (truth, _), n in pairs.items() if truth in range(3)) == scores.objects
    assert (
        sum(n for (_, predicted), n in pairs.items() if predicted in range(3))
        == matches.over_threshold.sum()
    )
    assert sum(pairs[c, c] for c in range(3)) == matches.count(Kind.CORRECT)
    mixed_up = sum(pairs[truth, predicted] for truth, predicted in permutations(range(3), 2))
    assert mixed_up == matches.count(Kind.WRONG_CLASS)
    assert sum(pairs[c, "MISSED"] for c in range(3)) == matches.count(Kind.MISSED)
    for c, each in enumerate(scores.classes.values()):
        boxes = np.sum(matches.over_threshold & (matches.class_ids == c))
        assert (each.precision, each.recall) == (pairs[c, c] / boxes, pairs[c, c] / each.objects)


def test_the_interval_is_as_wide_as_fresh_test_sets_vary():
    fresh = [Matches(Matcher(*noisy_set(seed, 40)), 0.3).mean_ap() for seed in range(60)]
    low, high = middle_95(resampled_ap(Matcher(*noisy_set(0, 40)), [0.5]))
    assert low < fresh[0] < high
    assert high - low == pytest.approx(3.92 * np.std(fresh), rel=0.3)


@pytest.mark.parametrize(
    ("truth", "found", "cause"),
    [
        (A, detections([A], [0.9]), None),
        (A, detections([A], [0.9], [1]), "wrong names"),
        ([0, 0, 9, 9], detections([FAR], [0.9]), "too small: about 4 pixels"),
        (A, detections([FAR], [0.02]), "no confident detection"),
        (A, detections([], []), "no confident detection"),
        (B, detections([LOOSE_B], [0.9]), "about the right places"),
        (A, detections([FAR], [0.9]), "nowhere near"),
    ],
)
def test_a_score_near_zero_gets_its_cause(truth, found, cause):
    samples, detector = (
        [sample([truth])],
        SimpleNamespace(size=(416, 416), tile=None, confidence=0.25),
    )
    told = likely_cause(Results(samples, [found], "abc", detector))
    assert told is None if cause is None else cause in told
