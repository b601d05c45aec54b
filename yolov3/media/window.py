"""A window that shows each result as it comes."""

from collections.abc import Callable

from PIL import Image

from yolov3.support.messages import log


class Window:
    """A Matplotlib window. The headless build of OpenCV, which we use, cannot open one."""

    def __init__(self, interrupted: Callable[[], bool]) -> None:
        from matplotlib import pyplot

        self._pyplot, self._interrupted = pyplot, interrupted
        self._figure = pyplot.figure("YOLOv3")
        self._has_display = self._figure.canvas.required_interactive_framework is not None
        if not self._has_display:
            log.warning("There is no display, or no Tk or Qt, so --show is ignored.")
        self._axes = self._figure.add_axes((0, 0, 1, 1))

    @property
    def closed(self) -> bool:
        """Whether the user has closed it, pressed q, or interrupted the program."""
        return self._interrupted() or not self._pyplot.fignum_exists(self._figure.number)

    def show(self, image: Image.Image, wait: bool) -> None:
        """Show an image and, if `wait`, keep it there until a key or a click."""
        if not self._has_display or self.closed:
            return
        self._axes.clear()
        self._axes.set_axis_off()
        self._axes.imshow(image, interpolation=None if wait else "nearest")
        self._pyplot.pause(0.001)
        while wait and not self.closed and self._figure.waitforbuttonpress(0.2) is None:
            pass

    def close(self) -> None:
        self._pyplot.close(self._figure)
