"""The examples of docs/python-prediction.md, run as they stand."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import ROOT, write
from tests.media.test_video import save_video
from yolov3.media.images import read_image


@pytest.mark.slow
def test_every_example_runs(renamed, photos, capsys):
    street = write("street.jpg", (photos / "a.jpg").read_bytes())
    (photos / "more/a.jpg").rename(photos / "park.jpg")
    write(photos / "broken.jpg", "not an image")
    save_video("clip.mp4", range(3), scene=read_image(street))
    page = (ROOT / "docs/python-prediction.md").read_text()
    page = page.replace("yolov3-tiny", renamed("person", "car", "bus"))
    names = {}
    for example in re.findall(r"(?s)```python\n(.*?)```", page):
        exec(example, names)

    assert "clip.mp4 0 0.0 [" in capsys.readouterr().out
    assert (len(names["results"]), len(names["errors"])) == (3, 1)
    assert names["counts"]["street.jpg"].sum() == len(names["first"]) > 0
    assert list(names["table"]) == ["image", "label", "class_id", "score", "box"]
    assert names["detections"]["class_name"].tolist() == names["first"].labels.tolist()
    assert np.abs(np.int16(read_image(Path("annotated.jpg"))) - read_image(street)).max() > 100
