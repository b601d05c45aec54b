"""Label files in each format, for images of 200x100."""

import json

from tests.helpers import save_image, voc_xml, write

SIZE = (200, 100)
BOX = [120, 30, 160, 70]
TILE = ("tile", BOX)
CSV_HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"


def images(*paths, size=SIZE):
    for seed, path in enumerate(paths):
        save_image(path, size, seed)


def counts(dataset):
    return {split: len(samples) for split, samples in dataset.splits.items()}


def shape(kind="rectangle", points=(BOX[:2], BOX[2:]), label="tile"):
    return {"label": label, "points": points, "shape_type": kind}


def labelme(*shapes, name="a.png", **more):
    sizes = {"imageWidth": SIZE[0], "imageHeight": SIZE[1]}
    return json.dumps({"shapes": shapes, "imagePath": name, "imageData": None, **sizes, **more})


def cvat_box(box=BOX, more=""):
    return '<box label="tile" xtl="{}" ytl="{}" xbr="{}" ybr="{}" {}/>'.format(*box, more)


def cvat_image(shapes, name="a.png", more=""):
    return f'<image name="{name}" width="{SIZE[0]}" height="{SIZE[1]}" {more}>{shapes}</image>'


def cvat(*elements):
    return "\n".join(["<annotations><version>1.1</version>", *elements, "</annotations>"])


def csv(*names, box=BOX):
    cells = ",".join(map(str, [*SIZE, "tile", *box]))
    return CSV_HEADER + "".join(f"{name},{cells}\n" for name in names)


def coco(*names, box=BOX, **annotation):
    x1, y1, x2, y2 = box
    defaults = {"category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
    fields = {key: value for key, value in (defaults | annotation).items() if value is not None}
    sizes = {"width": SIZE[0], "height": SIZE[1]}
    return json.dumps(
        {
            "images": [{"id": i, "file_name": name, **sizes} for i, name in enumerate(names)],
            "annotations": [{"image_id": i, **fields} for i in range(len(names))],
            "categories": [{"id": 1, "name": "tile"}],
        }
    )


def label_in(label_format, stem="a", box=BOX):
    """Labels `d/{stem}.png` with one box."""
    name = f"{stem}.png"
    file, text = {
        "voc": (f"{stem}.xml", voc_xml(("tile", box), size=SIZE)),
        "labelme": (f"{stem}.json", labelme(shape(points=[box[:2], box[2:]]), name=name)),
        "cvat": (f"cvat-{stem}.xml", cvat(cvat_image(cvat_box(box), name))),
        "coco": (f"coco-{stem}.json", coco(name, box=box)),
        "csv": (f"labels-{stem}.csv", csv(name, box=box)),
    }[label_format]
    return write(f"d/{file}", text)


FORMATS = ("voc", "labelme", "cvat", "coco", "csv")
