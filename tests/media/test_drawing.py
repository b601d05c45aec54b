import cv2
import numpy as np
import pytest

from tests.helpers import detections
from utils.boxes import area, as_boxes, from_centres, intersection
from yolov3.media.captions import font_sizes, lay_out
from yolov3.media.drawing import class_colour, draw_boxes
from yolov3.media.fonts import font_file_with

VGA = 640, 480
BLACK = np.zeros((480, 640, 3), np.uint8)


def laid_out(boxes, names, size=VGA):
    return lay_out(as_boxes(boxes), [f"{name} 0.50" for name in names], names, size)


@pytest.mark.parametrize("count", [0, 1, 8, 30, 1000])
@pytest.mark.parametrize("size", [VGA, (4000, 3000), (300, 2000)], ids=str)
def test_every_box_is_named_and_no_text_hides_text_or_much_of_an_object(size, count):
    rng = np.random.default_rng(count)
    extents = rng.uniform(0.03, 0.2, (count, 2)) * min(size)
    boxes = from_centres(rng.uniform(0.2, 0.8, (count, 2)) * size, extents).round()
    names = rng.choice(["cat", "dog", "traffic light"], count).tolist()
    captions, legend = laid_out(boxes, names, size)

    texts = as_boxes([each.corners for each in captions + legend])
    np.testing.assert_array_equal(intersection(texts, texts), np.diag(area(texts)))
    assert ((texts >= 0) & (texts <= size * 2)).all()
    assert (intersection(texts[: len(captions)], boxes) / area(boxes)).max(initial=0) < 0.35
    captioned = {each.box_index for each in captions}
    listed = {names[row.box_index] for row in legend}
    assert all(index in captioned or name in listed for index, name in enumerate(names))
    assert count > 8 or not legend


def test_a_caption_sits_above_its_box_unless_another_object_is_there():
    box, above = [100, 100, 200, 200], [100, 80, 200, 100]
    assert laid_out([box], ["cat"]).captions[0].corners[::3] == (100, 100)
    moved = laid_out([box, above], ["cat", "dog"]).captions[0]
    assert intersection(as_boxes(moved.corners), as_boxes(above)) == 0


def test_a_crowded_class_goes_to_the_legend_and_a_rare_one_keeps_its_caption():
    corners = 20 * np.column_stack(np.divmod(np.arange(200), 10)) + 100
    boxes = [*np.hstack([corners, corners + 18]), [100, 350, 300, 450]]
    captions, legend = laid_out(boxes, ["fish"] * 200 + ["shark"])
    assert [each.text for each in captions + legend] == ["shark 0.50", "fish (200)"]


def test_text_is_sized_by_the_box_but_stays_legible():
    boxes = as_boxes([[0, 0, side, side] for side in (5, 300, 2000)])
    small, medium, large = font_sizes(boxes, (4000, 3000))
    assert 25 < small < medium < large < 100
    assert font_sizes(boxes, (64, 64)).tolist() == [11] * 3


@pytest.mark.parametrize("size", [(1, 1), (8, 500), (500, 8), (40, 30)], ids=str)
def test_any_image_and_box_can_be_drawn(size):
    boxes = as_boxes([[0, 0, *size], [-9, -9, 3, 3], [2, 2, 2, 2], [900, 900, 999, 999]])
    image = np.zeros((*size[::-1], 3), np.uint8)
    drawn = draw_boxes(image, boxes, np.array([0, 1, 2, 19_999]), ["long " * 99, "a", "b", "c"])
    assert (drawn.size, np.any(drawn), image.any()) == (size, True, False)


def test_line_width_captions_and_scores_are_obeyed():
    def painted(**options):
        found = detections([[100, 100, 200, 200]], [0.9])
        return np.any(found.draw(BLACK, **options), axis=2).sum()

    assert painted(captions=False, line_width=5) == 100**2 - 90**2
    assert painted(captions=False) < painted(scores=False) < painted()


@pytest.mark.parametrize(("classes", "least"), [(7, 50), (20, 25), (80, 14)])
def test_class_colours_are_far_apart(classes, least):
    rgb = np.float32([[class_colour(class_id) for class_id in range(classes)]])
    lab = cv2.cvtColor(rgb / 255, cv2.COLOR_RGB2Lab)[0]
    distances = np.linalg.norm(lab[:, None] - lab, axis=2)
    assert distances[np.triu_indices(classes, 1)].min() > least


def test_non_latin_names_are_drawn_with_their_own_letters():
    def drawn(name):
        return draw_boxes(BLACK, np.array([[9, 50, 99, 99]]), np.array([0]), [name])

    assert font_file_with(frozenset("кот"))
    assert drawn("кот").tobytes() != drawn("пёс").tobytes()  # missing letters would all look alike
