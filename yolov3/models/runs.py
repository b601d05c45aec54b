"""A training run's folder, and finding the run that a user means."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE, read_bytes, write_text
from yolov3.support.messages import log, some

LOGS = Path("logs")
MIN_USEFUL_AP50 = 0.02
"""A run that ends with a lower validation AP50 has learned next to nothing."""


@dataclass(frozen=True)
class Run:
    """The files of one training run."""

    folder: Path

    @property
    def best(self) -> Path:
        """The latest model whose validation AP is as good as any."""
        return self.folder / "best.keras"

    @property
    def last(self) -> Path:
        """The model as of the latest epoch."""
        return self.folder / "last.keras"

    @property
    def history(self) -> Path:
        """One CSV row an epoch."""
        return self.folder / "history.csv"

    @property
    def curves(self) -> Path:
        """The history, drawn."""
        return self.folder / "curves.png"

    @property
    def report(self) -> Path:
        """A page that explains the best model's validation scores."""
        return self.folder / "report.html"

    @property
    def checkpoint(self) -> Path:
        """What resuming needs. A finished run has none."""
        return self.folder / "checkpoint.npz"

    @property
    def record_file(self) -> Path:
        """The options, the data, and when the run finished."""
        return self.folder / "run.json"

    def read_record(self) -> dict[str, Any]:
        try:
            return dict(json.loads(read_bytes(self.record_file, 64 * MEGABYTE)))
        except (ValueError, TypeError) as error:
            raise UserError(f"{self.record_file} is damaged ({error}).") from error

    def write_record(self, record: dict[str, Any]) -> None:
        write_text(self.record_file, json.dumps(record, indent=1, ensure_ascii=False) + "\n")

    def update_record(self, **entries: Any) -> dict[str, Any]:
        """Change some entries of the record, and return the whole of it."""
        record = self.read_record() | entries
        self.write_record(record)
        return record


def runs_in_logs() -> list[Run]:
    """Every run in `logs/`, finished or not."""
    return [Run(path.parent) for path in sorted(LOGS.glob("*/run.json"))]


def newest_finished_run() -> Run | None:
    """The last run in `logs/` to finish with a useful model. All must be of one data set."""
    records = {run: run.read_record() for run in runs_in_logs() if run.best.is_file()}
    finished = sorted(
        (run for run in records if records[run].get("finished")),
        key=lambda run: records[run]["finished"],
        reverse=True,
    )
    if not finished:
        return None
    newest = records[finished[0]]
    # A data set gains classes over time, but one swapped into the same folder loses them all.
    if any(
        records[run]["data"] != newest["data"]
        or set(records[run]["classes"]).isdisjoint(newest["classes"])
        for run in finished
    ):
        choices = [f"{run.best} ({some(records[run]['classes'], 3)})" for run in finished]
        raise UserError(
            f"The runs in {LOGS}/ are of different data sets. Choose one with --model:\n  "
            + some(choices, 10, "\n  ")
        )
    useful = [run for run in finished if records[run].get("val_ap50", 1) >= MIN_USEFUL_AP50]
    if useful[:1] != finished[:1]:
        log.warning(f"The newest run, {finished[0].folder}, found almost nothing in validation.")
    return (useful or finished)[0]
