import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.helpers import ROOT
from tests.media.test_video import played, save_video
from yolov3.media.images import read_image


@pytest.mark.slow
def test_the_tutorials_commands(command, trained, shapes, monkeypatch):
    def label_twenty(_):
        for label in sorted((shapes / "Annotations").iterdir())[:20]:
            shutil.copy(label, photos)

    photos = shutil.copytree(shapes / "JPEGImages", Path("my-photos"))
    monkeypatch.setattr("werkzeug.serving.BaseWSGIServer.serve_forever", label_twenty)
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    save_video("clip.mp4", scene=read_image(photos / "0000.jpg"))
    lines = re.findall(r"^yolov3 (.*)", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE)
    for line in lines:
        start = shlex.quote(str(trained.best))
        quick = re.sub(r"--minutes \d+", f"--model {start} --epochs 1", line)
        result = command(*shlex.split(quick))
        assert result.status == 0, result.err
    assert len(list(photos.glob("*.xml"))) > 35
    assert len([*Path("logs").glob("*/report.html"), *Path("report").glob("*.html")]) == 2
    assert [len(played(path)[0]) for path in Path("predictions").glob("*/clip.mp4")] == [12, 12]


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#=]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.is_file(), (page, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
                ], (
                    page,
                    anchor,
                )
