"""The options of `predict.py`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from yolov3.counting.regions import Regions, chosen_regions
from yolov3.counting.route import Position
from yolov3.data.formats.writing import LabelFormat
from yolov3.inference.load import LoadOptions, ModelOptions
from yolov3.media.video import VideoOptions
from yolov3.support.errors import UserError
from yolov3.support.options import require_between


@dataclass(frozen=True, kw_only=True)
class _OutputOptions:
    out: Path | None = None
    """The folder for the results. Default: a new one in predictions/."""
    crops: bool = False
    """Also save each detection as an image, in a folder for its class."""
    csv: bool = False
    """Also write detections.csv."""
    coco: Path | None = None
    """Also write coco-results.json, with the image and category ids of this COCO file."""
    labels: LabelFormat | None = None
    """Label the images that nobody has checked, in this format, for you to correct. The labels are
    saved in the images' data set."""
    show: bool = False
    """Show each result in a window. Any key goes to the next image, and q stops."""
    line_width: int | None = None
    """How thick the boxes are drawn, in pixels. Default: to suit the image."""
    captions: bool = True
    """Write each box's class and score on the drawn image."""
    scores: bool = True
    """Include the score in a caption."""
    blur: Annotated[Sequence[str], Parameter(metavar="CLASS,...")] = ()
    """Hide the objects of these classes in every picture that is saved or shown: --blur person.
    An object that the model never detects is not hidden."""
    video: bool = True
    """Save a drawn copy of each video."""


@dataclass(frozen=True, kw_only=True)
class _TrackingOptions(VideoOptions):
    track: bool = False
    """Follow objects from frame to frame, give each an id, and count each once."""
    line: Annotated[Sequence[str], Parameter(metavar="X1,Y1,X2,Y2", allow_leading_hyphen=True)] = ()
    """Count the objects that cross a line, each way. Name it as in gate=0,300,640,300. It may
    repeat, and implies --track."""
    zone: Annotated[
        Sequence[str], Parameter(metavar="X1,Y1,X2,Y2,X3,Y3...", allow_leading_hyphen=True)
    ] = ()
    """Count the objects in a polygon, and time their stays. It may repeat, and for video implies
    --track."""
    regions: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """A JSON file of named lines and zones, in place of --line and --zone."""
    position: Position = "centre"
    """The point of a box that is counted. Choose feet for a line or a zone on the floor."""
    stay: Annotated[float | None, Parameter(metavar="SECONDS")] = None
    """Give an event when an object has been in a zone for this long."""
    snapshots: bool = False
    """Save the drawn frame of each event, in snapshots/."""
    mot: bool = False
    """Also write each video's tracks as MOTChallenge text. It implies --track."""


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ModelOptions, _TrackingOptions, _OutputOptions, LoadOptions):
    """The order of these bases makes --help list the commonest options first."""

    def __post_init__(self) -> None:
        super().__post_init__()
        VideoOptions.__post_init__(self)
        require_between("line-width", self.line_width, 1)
        require_between("stay", self.stay, 0)
        if self.blur and self.max_detections:
            raise UserError("--blur must see every object. Leave out --max-detections.")

    def checked_regions(self, writes_events: bool) -> Regions:
        """The lines and zones. An option that needs some is refused without them."""
        regions = chosen_regions(self.line, self.zone, self.regions)
        if self.stay is not None and not regions.zones:
            raise UserError("--stay times the objects in a zone. Add --zone or --regions.")
        if (writes_events or self.snapshots) and not regions:
            raise UserError("Events happen at lines and zones. Add --line, --zone or --regions.")
        if self.labels and self.needs_frames(regions):
            raise UserError(
                "--labels cannot be used with tracking. Leave out --track, --stay, --mot and lines."
            )
        return regions

    def needs_frames(self, regions: Regions) -> bool:
        """Whether an option was given that works only on the frames of a video."""
        return self.track or self.mot or bool(regions.lines) or self.stay is not None
