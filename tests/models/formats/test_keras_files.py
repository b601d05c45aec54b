import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest

import yolov3
from tests.helpers import blotches, write, write_seeded_weights
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.darknet_weights import read_units
from yolov3.models.formats.keras_file import save_model
from yolov3.models.import_options import ImportOptions
from yolov3.models.load import open_model
from yolov3.support.files import SHIPPED

OLD = ImportOptions(anchors=SHIPPED / "tiny_yolo_anchors.txt")
# Keras 2 lists layers by depth in the graph, not in the order that they were made.
TINY_ORDER = [
    *(f"{kind}{n}" for n in range(1, 9) for kind in "cb"),
    *"c11 b10 c9 c12 b9 b11 c10 c13".split(),
]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    cfg = read_cfg(SHIPPED / "yolov3-tiny.cfg")
    weights = write_seeded_weights(cfg, tmp_path_factory.mktemp("tiny") / "yolov3-tiny.weights")
    return weights, list(read_units(weights, cfg.convolutions))


def write_keras2(path, units, first=1, whole=False, extra=(), order=TINY_ORDER):
    norms = [unit[1:] for unit in units if len(unit) == 5]
    with h5py.File(path, "w") as file:
        root = file.create_group("model_weights") if whole else file
        if whole:
            file.attrs["model_config"] = "{}"
        layers = {name: {} for name in ("input_1", *extra)}
        for code in order:
            index = int(code[1:]) - 1
            suffix = f"_{index + first}" if index + first else ""
            if code[0] == "c":
                keys = ["kernel", "bias"] if len(units[index]) == 2 else ["kernel"]
                layers[f"conv2d{suffix}"] = dict(zip(keys, units[index], strict=False))
            else:
                keys = ["gamma", "beta", "moving_mean", "moving_variance"]
                layers[f"batch_normalization{suffix}"] = dict(zip(keys, norms[index], strict=True))
        root.attrs["layer_names"] = np.array(list(layers), "S")
        for name, arrays in layers.items():
            group = root.create_group(name)
            group.attrs["weight_names"] = np.array([f"{name}/{key}:0" for key in arrays], "S")
            for key, array in arrays.items():
                group[f"{name}/{key}:0"] = array
    return Path(path)


def epsilon_of(stored):
    return stored.build().get_layer("conv_1_bn").epsilon


@pytest.mark.parametrize(
    ("first", "whole", "name"),
    [(1, True, "yolo.h5"), (0, False, "a.weights.h5"), (95, False, "a.bin")],
)
def test_keras2_files_load_whatever_their_numbering_and_name(tiny, first, whole, name):
    old, source = open_model(write_keras2(name, tiny[1], first, whole), OLD), open_model(tiny[0])
    assert old.info == source.info
    np.testing.assert_equal(old.build().get_weights(), source.build().get_weights())


@pytest.mark.slow
def test_epsilon_is_chosen_said_and_can_be_changed(tiny, command, capsys):
    assert epsilon_of(open_model(write_keras2("a.h5", tiny[1]), OLD)) == 1e-5
    assert "epsilon 1e-05. To change it, give --batch-norm-epsilon" in capsys.readouterr().err
    assert epsilon_of(open_model(write_keras2("b.h5", tiny[1], extra=["yolo_loss"]), OLD)) == 1e-3
    command(
        "convert", "a.h5", "new.keras", "--anchors", OLD.anchors, "--batch-norm-epsilon", "1e-3"
    )
    assert epsilon_of(open_model("new.keras")) == 1e-3


def test_own_classes_and_anchors(tiny):
    units = [[array[..., :18] for array in unit] if len(unit) == 2 else unit for unit in tiny[1]]
    import_options = ImportOptions(
        classes=write("c.txt", "raccoon\r\n\r\n"),
        anchors=write("a.txt", "1,2, 3,4, 5,6, 7,8, 9,10, 11,12"),
    )
    stored = open_model(write_keras2("mine.h5", units), import_options)
    assert (stored.info.classes, epsilon_of(stored)) == (("raccoon",), 1e-3)
    assert [head.anchors[0] for head in stored.info.heads] == [(7, 8), (3, 4)]


@pytest.mark.parametrize(
    ("import_options", "order", "message"),
    [
        (ImportOptions(), TINY_ORDER, "--anchors FILE --classes FILE"),
        (
            ImportOptions(anchors=SHIPPED / "yolo_anchors.txt"),
            TINY_ORDER,
            "holds 9 anchors.* needs 6",
        ),
        (
            ImportOptions(classes=SHIPPED / "voc_classes.txt", anchors=OLD.anchors),
            TINY_ORDER,
            "names 20 classes.* has 80",
        ),
        (OLD, TINY_ORDER[:-1], "not a whole YOLOv3"),
        (OLD, [code for code in TINY_ORDER if code != "b9"], "not a whole YOLOv3"),
    ],
)
def test_a_load_that_would_be_partial_or_wrong_is_an_error(tiny, import_options, order, message):
    with pytest.raises(yolov3.UserError, match=message):
        open_model(write_keras2("old.h5", tiny[1], order=order), import_options)


@pytest.mark.slow
def test_a_model_that_plain_keras_saved_again_opens_given_its_anchors(tiny):
    network = open_model(tiny[0]).build()
    network.save("plain.keras")
    np.testing.assert_equal(
        open_model("plain.keras", replace(OLD, scale_x_y=1)).build().get_weights(),
        network.get_weights(),
    )


@pytest.mark.parametrize("name", ["trap.keras", "trap.h5"])
def test_loading_never_runs_a_files_code(trained, tmp_path, name):
    images = keras.Input((None, None, 3))
    trap = keras.layers.Lambda(
        lambda x: (open("ran", "w").close(), x)[1],  # noqa: PTH123
        output_shape=(None, None, 3),
    )
    save_model(keras.Model(images, trap(images)), open_model(trained.best).info, tmp_path / name)
    Path("ran").unlink(missing_ok=True)
    with pytest.raises(yolov3.UserError, match="could run code"):
        yolov3.load(name).predict(blotches())
    assert not Path("ran").exists()


def test_a_cut_model_is_named(trained, command):
    write("cut.keras", trained.best.read_bytes()[:5000])
    assert "cut.keras is damaged or cut short" in command("convert", "cut.keras", "a.h5").err


def test_a_newer_format_asks_for_an_upgrade():
    with zipfile.ZipFile("new.keras", "w") as archive:
        archive.writestr("yolov3.json", json.dumps({"format_version": 99}))
    with pytest.raises(yolov3.UserError, match="Upgrade"):
        open_model("new.keras")


def test_a_class_list_that_contradicts_the_model_is_refused(trained):
    assert yolov3.load(trained.best, classes=write("same.txt", "circle\nsquare\ntriangle")).classes
    with pytest.raises(yolov3.UserError, match=r"other\.txt lists square, circle.* holds its own"):
        yolov3.load(trained.best, classes=write("other.txt", "square\ncircle\ntriangle"))


def test_converting_never_writes_over_its_input(trained, command):
    shutil.copy(trained.best, "a.keras")
    assert "is the input" in command("convert", "a.keras", "./a.keras").err
