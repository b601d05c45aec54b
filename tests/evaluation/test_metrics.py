import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.evaluation.stubs import score
from tests.helpers import detections, random_boxes, sample
from utils.boxes import as_boxes
from yolov3.evaluation.coco import AREA_RANGES, Matcher
from yolov3.evaluation.voc import Ranking, rank

A, B, C, NOWHERE = ([x, 0, x + 50, 50] for x in (0, 100, 200, 300))


def corners(rows):
    boxes = as_boxes(rows)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def test_voc_gives_the_published_figures(shared):
    def table(path):
        return np.array([line.split()[1:] for line in path.read_text().splitlines() if line], float)

    folder = shared / "reference/metrics/voc"
    truth = [sample(corners(table(path))) for path in sorted(folder.glob("groundtruths/*"))]
    found = [
        detections(corners(rows[:, 1:]), rows[:, 0])
        for rows in map(table, sorted(folder.glob("detections/*")))
    ]
    ranking = rank(truth, found, iou_threshold=0.3)[0]
    assert (ranking.all_point_ap(), ranking.eleven_point_ap()) == pytest.approx(
        (0.2457, 0.2684), abs=5e-5
    )


def test_coco_gives_the_published_figures(shared):
    truth, results = (
        json.loads((shared / f"reference/metrics/coco-{name}.json").read_text())
        for name in ("truth", "detections")
    )

    def columns(document, image, *keys):
        rows = [each for each in document["annotations"] if each["image_id"] == image]
        return corners([each["bbox"] for each in rows]), *(
            [each[key] for each in rows] for key in keys
        )

    samples, found = [], []
    for image in sorted(each["id"] for each in truth["images"]):
        boxes, class_ids, crowd = columns(truth, image, "category_id", "iscrowd")
        samples.append(sample(boxes, class_ids, crowd=crowd))
        found.append(detections(*columns(results, image, "score", "category_id")))
    scores = score(samples, found, [str(n) for n in range(100)])
    assert (scores.ap, scores.ap50) == pytest.approx((0.503647, 0.696973), abs=1e-6)


@pytest.mark.parametrize(("seed", "strays"), [(0, 4), (1, 4), (2, 4), (3, 400)])
def test_coco_equals_pycocotools(seed, strays):
    rng = np.random.default_rng(seed)
    samples, found, truth, results = [], [], [], []
    for image in range(12):
        count = rng.integers(0, 8)
        boxes, class_ids, crowd = (
            random_boxes(rng, count),
            rng.integers(0, 3, count),
            rng.random(count) < 0.15,
        )
        near = np.vstack([boxes + rng.normal(0, 2, (count, 4)), random_boxes(rng, strays)])
        samples.append(sample(boxes, class_ids, crowd=crowd))
        guesses = [*class_ids, *np.arange(strays) % 3]
        found.append(detections(near, rng.random(count + strays).round(1), guesses))
        for entries, each, key, values in (
            (truth, samples[-1], "iscrowd", crowd),
            (results, found[-1], "score", found[-1].scores),
        ):
            for (x1, y1, x2, y2), class_id, value in zip(
                each.boxes.tolist(), each.class_ids.tolist(), values.tolist(), strict=True
            ):
                box = [x1, y1, x2 - x1, y2 - y1]
                entries.append(
                    {
                        "id": len(entries) + 1,
                        "image_id": image,
                        "category_id": class_id,
                        "bbox": box,
                        "area": box[2] * box[3],
                        key: value,
                    }
                )
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(12)],
        "annotations": truth,
        "categories": [{"id": i} for i in range(3)],
    }
    coco.createIndex()
    theirs = COCOeval(coco, coco.loadRes(results), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    ours = score(samples, found, "abc")
    assert [ours.ap, ours.ap50] == pytest.approx(theirs.stats[:2], abs=1e-9)
    for name, expected in zip(("small", "medium"), theirs.stats[3:5], strict=True):
        aps = Matcher(samples, found).ap(AREA_RANGES[name])
        assert aps[aps >= 0].mean() == pytest.approx(expected, abs=1e-9)


def test_precision_recall_and_f1_are_taken_at_the_confidence():
    truth, found = [sample([A, B, C], [0, 0, 1])], [detections([A, NOWHERE, B], [0.9, 0.6, 0.3])]
    loose, strict = (score(truth, found, "ab", confidence) for confidence in (0.2, 0.3))
    figures = [(each.precision, each.recall, each.f1) for each in (*loose.classes.values(), loose)]
    assert figures == [(2 / 3, 1, 0.8), (0, 0, 0), (1 / 3, 0.5, 0.4)]
    assert (strict.classes["a"].f1, strict.ap) == (0.5, loose.ap)
    assert str(loose).splitlines()[1].split()[-3:] == ["0.667", "1.000", "0.800"]


def test_difficult_objects_are_ignored():
    truth = [sample([A, B, C], difficult=[0, 1, 0])]
    scores = score(truth, [detections([B, A, NOWHERE, C], [0.9, 0.8, 0.7, 0.6])], "a")
    # Right, wrong, right: precision 1 up to half the objects, then 2/3.
    assert scores.objects == 2
    assert (scores.voc12, scores.voc07) == pytest.approx((5 / 6, (6 + 5 * 2 / 3) / 11))
    assert scores.ap50 == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert score(truth, [detections([B, B, A, C], [0.9, 0.8, 0.7, 0.6])], "a").voc12 == 1


def test_a_second_detection_of_one_object_is_wrong():
    assert score(
        [sample([A, B])], [detections([A, A, B], [0.9, 0.8, 0.7])], "a"
    ).voc12 == pytest.approx(5 / 6)


def test_detections_inside_a_crowd_go_unscored():
    truth = [sample([A, [90, 0, 400, 99]], crowd=[0, 1])]
    scores = score(truth, [detections([B, C, A], [0.9, 0.8, 0.7])], "a")
    assert [scores.ap, scores.voc07, scores.voc12] == pytest.approx([1, 1, 1])


def test_a_recall_of_exactly_three_tenths_counts():
    assert Ranking(np.arange(3), np.ones(3), np.ones(3, bool), 10).eleven_point_ap() == 4 / 11


def test_finding_nothing_scores_zero_and_absent_classes_are_left_out():
    scores = score([sample([A], [1]), sample([])], [detections([], [])] * 2, "abc")
    assert (scores.ap, scores.voc07, scores.voc12, list(scores.classes)) == (0, 0, 0, ["b"])


@pytest.mark.parametrize(
    ("right", "wrong", "threshold"),
    [(0.605, 0.195, 0.25), (0.605, 0.395, 0.4), (0.155, 0.06, 0.15)],
)
def test_the_threshold_leaves_the_default_only_as_far_as_it_must(right, wrong, threshold):
    scores = score([sample([A])] * 20, [detections([A, NOWHERE], [right, wrong])] * 20, "a")
    assert scores.threshold == threshold


def test_one_stray_box_does_not_move_the_threshold():
    found = [detections([A], [0.9])] * 19 + [detections([A, NOWHERE], [0.9, 0.6])]
    assert score([sample([A])] * 20, found, "a").threshold == 0.25


def test_one_low_scoring_object_still_lowers_the_threshold():
    assert score([sample([A])], [detections([A], [0.155])], "a").threshold == 0.15
