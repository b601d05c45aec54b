"""Real Darknet weights on coco206, padded as Darknet pads, beside Darknet's own scores."""

import yolov3
from benchmarks.common import SHARED, report

DARKNET = {
    "yolov3-tiny": (0.196, 0.400),
    "yolo-fastest-1.1": (0.144, 0.297),
    "yolo-fastest-1.1-xl": (0.197, 0.394),
}
TOLERANCE = 0.01


def main() -> None:
    rows, met = [], True
    for name, (ap, ap50) in DARKNET.items():
        ours = yolov3.evaluate(
            SHARED / f"darknet/{name}.weights", SHARED / "data/coco206", full_padding=True
        )
        rows.append([name, f"{ours.ap:.3f} / {ours.ap50:.3f}", f"{ap:.3f} / {ap50:.3f}"])
        met &= ours.ap >= ap - TOLERANCE and ours.ap50 >= ap50 - TOLERANCE
    report(["Model", "AP / AP50", "Darknet"], rows, met)


if __name__ == "__main__":
    main()
