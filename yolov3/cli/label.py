import shlex
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from yolov3.data.layout.image_sets import SPLIT_FOLDER
from yolov3.labelling.session import LabelOptions, Session, open_session
from yolov3.support.messages import count, log, some


def label(
    *sources: str, options: Annotated[LabelOptions, Parameter(name="*")] = LabelOptions()
) -> None:
    """Label photos and videos in the browser, with a model that learns as you go.

    Args:
        sources: Folders of photos, data sets, images or videos.
    """
    from yolov3.labelling.server import listening  # the light install has no Flask

    with open_session(sources, options) as session, listening(session, options.port) as page:
        print(page.address, flush=True)
        log.info("Label at that address. Each edit is saved at once; Ctrl-C here stops.")
        if options.browser:  # on a thread, since some browsers return only when they are closed
            opening = threading.Thread(target=webbrowser.open, args=[page.launch_address])
            opening.daemon = True
            opening.start()
        with suppress(KeyboardInterrupt):
            page.server.serve_forever()
    _summarise(session)


def _summarise(session: Session) -> None:
    store, roots = session.store, [str(root) for root in session.store.sets]
    log.info(f"\n{some(roots)}: {count(store.checked_images, 'checked image')}.")
    for file in filter(lambda each: each.is_changed, session.regions):
        log.info(f"To count with your lines and zones: {file.command}")
    if run := session.training.run:
        score = session.training.scores[-1]
        scored = "" if score.ap50 is None else f", with a validation AP50 of {score.ap50:.2f}"
        log.info(f"The model is {run.best}, from {count(score.images, 'image')}{scored}.")
    if store.checked_images:
        # New images are in none of a split's lists, and training would leave them out.
        commands = [["annotate", str(root)] for root in store.sets if _has_split_lists(root)]
        commands.append(["train", *roots, "--minutes", "15"])
        lines = "".join(f"\n  yolov3 {shlex.join(words)}" for words in commands)
        log.info(f"To train for longer, on all the labels:{lines}")


def _has_split_lists(root: Path) -> bool:
    return (root / SPLIT_FOLDER).is_dir() or any(root.glob(f"*/{SPLIT_FOLDER}"))
