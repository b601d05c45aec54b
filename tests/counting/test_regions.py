import json
from pathlib import Path

import pytest

from yolov3 import UserError
from yolov3.counting.regions import Regions, read_regions, write_regions

GATE, TILL = [(0, 30), (64.5, 30)], [(10, 10), (90, 10), (50, 80)]


def read(text, encoding="utf-8"):
    Path("regions.json").write_text(text, encoding)
    return read_regions("regions.json")


@pytest.mark.parametrize("size", [None, (128, 96)])
@pytest.mark.parametrize("zones", [{}, {'Tür "2" = \\': TILL, "b": TILL}])
def test_a_written_file_reads_back_the_same(zones, size):
    regions = Regions.of({"gate": GATE}, zones, size)
    write_regions("regions.json", regions)
    assert read_regions("regions.json") == regions == Regions({"gate": GATE}, zones, size)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("gate", [GATE, [0, 30, 64.5, 30], "0, 30, 64.5, 30"])
def test_points_may_be_pairs_numbers_or_text(gate, encoding):
    assert read(json.dumps({"lines": {"gate": gate}}), encoding).lines == {"gate": GATE}


def test_a_region_without_a_name_is_numbered():
    regions = Regions.of(["gate=0,30,64.5,30", GATE], [TILL])
    assert regions == Regions({"gate": GATE, "line 2": GATE}, {"zone 1": TILL})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not JSON"),
        ("[" * 5000, "is not JSON"),
        ("[]", "no lines and no zones"),
        ('{"lines": 3}', "by name or in a list"),
        ('{"lines": [0, 30, 64, 30]}', "A line is X1,Y1,X2,Y2"),
        ('{"lines": {"a": {"x": 1}}}', "A line is"),
        ('{"lines": {"a": [0, 3, 6, null]}}', "A line is"),
        ('{"lines": {"a": [0, 3, 6, 3], "a": [0, 4, 6, 4]}}', "'a' is used twice"),
        ('{"lines": {"a": [0, 3, 6, 3]}, "zones": {"a": [0, 0, 6, 4, 0, 9]}}', "used twice"),
        ('{"lines": {"a": [0, 3, 6, 3]}, "size": [0, 720]}', "width and height"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(text, message):
    with pytest.raises(UserError, match=rf"regions\.json.*{message}"):
        read(text)


def test_regions_are_scaled_from_the_frame_that_they_were_drawn_on():
    assert Regions.of([GATE], size=(100, 50)).placed_on((200, 100), "").lines == {
        "line 1": [(0, 60), (129, 60)]
    }
    assert Regions.of([GATE]).placed_on((200, 100), "").lines == {"line 1": GATE}
