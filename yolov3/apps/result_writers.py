"""Detections as text: JSON lines, CSV, and COCO's results."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from yolov3.data.class_names import match_classes, unmatched
from yolov3.data.formats.coco import read_ids
from yolov3.detections import Detections
from yolov3.support.errors import UserError
from yolov3.support.files import write_text
from yolov3.support.messages import count, log, some
from yolov3.support.spreadsheets import spreadsheet

Writer: TypeAlias = Callable[[Detections], None]
WriterFactory: TypeAlias = Callable[[Path], AbstractContextManager[Writer]]


@contextmanager
def json_lines(target: Path | TextIO) -> Iterator[Writer]:
    """A writer of one JSON line for each image or frame."""

    def write(found: Detections) -> None:
        width, height = found.image_size
        line: dict[str, Any] = {"image": found.source, "width": width, "height": height}
        if found.frame is not None:
            line |= {"frame": found.frame, "seconds": round(found.seconds or 0.0, 4)}
        add_record(line | {"detections": found.to_dicts()})

    with json_records(target) as add_record:
        yield write


@contextmanager
def json_records(target: Path | TextIO) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """A function that writes a dict as a line of JSON, and flushes it at once."""
    if isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("w") if isinstance(target, Path) else nullcontext(target) as file:
        yield lambda record: print(json.dumps(record), file=file, flush=True)


@contextmanager
def csv_rows(path: Path, tracked: bool = False) -> Iterator[Writer]:
    """A writer of one CSV row for each detection."""
    header = "image frame label class_id score x1 y1 x2 y2".split() + ["track_id"] * tracked
    with spreadsheet(path, header) as add_row:

        def write(found: Detections) -> None:
            for entry in found.to_dicts():
                box, track = entry.pop("box"), [entry.pop("track_id", None)] * tracked
                add_row([found.source, found.frame, *entry.values(), *box, *track])

        yield write


class CocoResults:
    """Results under the image and category ids of an annotation file."""

    def __init__(self, annotations: Path, images: Collection[Path], classes: Sequence[str]) -> None:
        self._image_ids, category_ids = read_ids(annotations, images)
        if not self._image_ids:
            raise UserError(f"{annotations} lists none of these images. Name the JSON that does.")
        if unlisted := len(images) - len(self._image_ids):
            log.warning(f"Left out of the COCO results: {count(unlisted, 'unlisted image')}.")
        ids, matches = list(category_ids.values()), match_classes(classes, list(category_ids))
        self._category_ids = {own: ids[index] for own, index in enumerate(matches) if index >= 0}
        if unknown := unmatched(classes, list(category_ids)):
            log.warning(f"Left out of the COCO results, which have no such class: {some(unknown)}")

    @contextmanager
    def writing(self, path: Path) -> Iterator[Writer]:
        rows: list[str] = []

        def write(found: Detections) -> None:
            image_id = self._image_ids.get(Path(str(found.source)))
            for entry in found.to_dicts() if image_id is not None else ():
                if (category_id := self._category_ids.get(entry["class_id"])) is not None:
                    x1, y1, x2, y2 = entry["box"]
                    box = [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)]
                    row = {"image_id": image_id, "category_id": category_id, "bbox": box}
                    rows.append(json.dumps(row | {"score": entry["score"]}))

        yield write
        write_text(path, "[" + ",\n".join(rows) + "]\n")
