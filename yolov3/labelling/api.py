"""What the page asks, as JSON. A picture goes by its index, never by a path."""

import math
from contextlib import suppress
from typing import Any

import cv2
from flask import Blueprint, Response, abort, request
from flask.typing import ResponseReturnValue

from yolov3.counting.regions import Regions
from yolov3.data.annotations import Annotation
from yolov3.data.editing.base import Label, Original
from yolov3.data.layout.paths import folded
from yolov3.labelling.pictures import Picture, jpeg_bytes
from yolov3.labelling.regions import RegionsFile
from yolov3.labelling.session import NotReady, Session
from yolov3.labelling.store import ChangedOnDisk
from yolov3.media.images import read_image
from yolov3.support.errors import UserError
from yolov3.support.options import MAX_SIDE

Json = dict[str, Any]

_LISTED = 200


def api(session: Session) -> Blueprint:
    """The routes. A failure answers `{"problem": sentence}`."""
    routes, store = Blueprint("api", __name__), session.store
    ids = {picture: index for index, picture in enumerate(store.pictures)}

    def picture_with(index: int) -> Picture:
        return store.pictures[index] if 0 <= index < len(ids) else abort(404)

    def regions_file(index: int) -> RegionsFile:
        return session.regions[index] if index < len(session.regions) else abort(404)

    @routes.get("/status")
    def status() -> Json:
        return _status(session)

    @routes.post("/next")
    def next_picture() -> Json:
        asked = request.get_json()
        if asked["order"] == "name":
            picture = session.order.by_name(asked["after"], -1 if asked.get("back") else 1)
        else:
            picture = session.next_picture(asked["order"], list(map(picture_with, asked["seen"])))
        if picture:
            with suppress(UserError, OSError):  # so that the suggestions are ready for it
                session.guess(picture, store.open(picture))
        return {"id": picture and ids[picture]}

    @routes.get("/pictures")
    def find() -> Json:
        wanted = folded(request.args.get("name", ""))
        found = [picture for picture in store.pictures if wanted in folded(picture.name)]
        found.sort(key=lambda picture: picture not in store.changed)
        return {
            "total": len(found),
            "pictures": [
                {"id": ids[each], "name": each.name, "checked": store.is_checked(each)}
                for each in found[:_LISTED]
            ],
        }

    @routes.get("/pictures/<int:index>")
    def label(index: int) -> Json:
        picture = picture_with(index)
        if picture is not session.unfinished:
            session.unfinished = None
        try:
            return _label(session, picture)
        except UserError as error:
            return {"name": picture.name, "problem": str(error)}

    @routes.get("/pictures/<int:index>/pixels")
    def pixels(index: int) -> Response:
        """As the library reads them, since browsers differ on EXIF, TIFF and HEIC."""
        image = read_image(picture_with(index).file())
        if (scale := MAX_SIDE / max(image.shape)) < 1:
            size = [max(1, round(scale * side)) for side in image.shape[1::-1]]
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        headers = {"Cache-Control": "private, max-age=600"}  # the page fetches one ahead
        return Response(jpeg_bytes(image), headers=headers, mimetype="image/jpeg")

    @routes.put("/pictures/<int:index>")
    def save(index: int) -> Json:
        picture, sent = picture_with(index), request.get_json()
        session.unfinished = picture
        version = store.save(picture, list(map(_sent_label, sent["boxes"])), sent["version"])
        if sent.get("finished"):
            session.unfinished = None
        return {"version": version}

    @routes.post("/pictures/<int:index>/revert")
    def revert(index: int) -> Json:
        session.unfinished = None
        return {"version": store.revert(picture_with(index), request.get_json()["version"])}

    @routes.post("/classes")
    def add_class() -> Json:
        return {"name": store.add_class(request.get_json()["name"])}

    @routes.post("/training")
    def train() -> Json:
        if not store.box_counts():
            raise UserError("There is nothing to learn yet. Draw some boxes first.")
        session.training_is_asked, session.unfinished = True, None
        return {}

    @routes.delete("/mistakes")
    def forget_mistakes() -> Json:
        session.forget_mistakes()
        return {}

    @routes.get("/videos/<int:index>/regions")
    def regions(index: int) -> Json:
        file = regions_file(index)
        version, found = file.version, file.read()
        shapes = [
            {"kind": kind, "name": name, "points": points}
            for kind, named in (("line", found.lines), ("zone", found.zones))
            for name, points in named.items()
        ]
        frames = [ids[picture] for picture in file.frames]
        about = {"command": file.command, "size": file.size, "frames": frames}
        return about | {"shapes": shapes, "version": version}

    @routes.put("/videos/<int:index>/regions")
    def save_regions(index: int) -> Json:
        file, sent = regions_file(index), request.get_json()
        lines, zones = (
            {each["name"]: each["points"] for each in sent["shapes"] if each["kind"] == kind}
            for kind in ("line", "zone")
        )
        if len(lines) + len(zones) < len(sent["shapes"]):
            raise UserError("Give each line and zone a name of its own.")
        return {"version": file.save(Regions.of(lines, zones, file.size), sent["version"])}

    routes.register_error_handler(NotReady, lambda _: ({"waiting": True}, 202))
    for failure in (UserError, OSError, KeyError, TypeError, ValueError):
        routes.register_error_handler(failure, _failure)
    return routes


def _failure(error: Exception) -> ResponseReturnValue:
    if isinstance(error, UserError):
        return {"problem": str(error)}, 409 if isinstance(error, ChangedOnDisk) else 422
    if isinstance(error, OSError):
        cause = error.strerror or error
        return {"problem": f"{cause}. Check the folder's permissions and the free space."}, 507
    return {"problem": f"The request was not understood ({error!r})."}, 400


def _status(session: Session) -> Json:
    store, training, counts = session.store, session.training, session.store.box_counts()
    return {
        "folder": ", ".join(root.name for root in store.sets),
        "pictures": len(store.pictures) - len(session.order.repeats),
        "checked": sum(map(store.is_checked, store.pictures)),
        "classes": [{"name": name, "boxes": counts[name]} for name in store.classes],
        "videos": [file.video.name for file in session.regions],
        "model": session.suggester and session.suggester.model,
        "problem": training.problem or session.problem,
        "training": {
            "progress": training.progress,
            "imagesToGo": session.images_until_training if session.options.train else None,
            "scores": [score._asdict() for score in training.scores],
        },
    }


def _label(session: Session, picture: Picture) -> Json:
    opened = session.store.open(picture)
    boxes = [_box(each.annotation) | {"original": each.original} for each in opened.labels]
    if guess := session.guess(picture, opened):
        pairs = zip(guess.annotations, guess.scores, strict=True)
        boxes = [_box(annotation) | {"score": score} for annotation, score in pairs]
    mistakes = [
        {
            "kind": each.kind,
            "name": session.store.classes[each.class_id],
            "box": each.box.round().tolist(),
            "label": None if each.label is None else each.sample.boxes[each.label].tolist(),
        }
        for each in session.mistakes_in(picture)
    ]
    return {
        "name": picture.name,
        "size": opened.size,
        "checked": opened.checked,
        "version": opened.version,
        "boxes": boxes,
        "mistakes": mistakes,
        "hasDifficult": session.store.sets[picture.root].format != "yolo",
    }


def _box(annotation: Annotation) -> Json:
    return {"name": annotation.name, "box": annotation.box, "difficult": not annotation.counted}


def _sent_label(sent: Json) -> Label:
    x1, y1, x2, y2 = map(float, sent["box"])
    if not all(map(math.isfinite, (x1, y1, x2, y2))) or x2 < x1 or y2 < y1:
        raise UserError(f"{sent['box']} is not a box.")
    annotation = Annotation(sent["name"], (x1, y1, x2, y2), difficult=bool(sent.get("difficult")))
    if not sent.get("original"):
        return Label(annotation)
    text, as_read = sent["original"]  # the page hands it back as it got it
    return Label(annotation, Original(text, Annotation(*as_read)))
