"""The networks that training starts from. Presets are built by `nets/`, edits included."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import TYPE_CHECKING

from utils.boxes import Array
from yolov3.models.batch_norm import folded_convolutions, with_untrained_batch_norm
from yolov3.models.downloads import TimmWeights, find_weights
from yolov3.models.formats import timm
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.darknet_graph import from_darknet
from yolov3.models.graph import UnsupportedLayer
from yolov3.models.import_options import ImportOptions, KeptStartOptions, StartOptions
from yolov3.models.info import ModelInfo
from yolov3.models.load import open_model
from yolov3.models.zoo import PRESETS, Preset, YoloxPreset
from yolov3.support.errors import UserError
from yolov3.support.messages import log, some
from yolov3.support.runtimes import load_keras

if TYPE_CHECKING:
    import keras


def pretrained_network(
    model: str, options: ImportOptions, keep_heads: bool = False
) -> tuple["keras.Model", ModelInfo]:
    """A preset or a model file, with its weights. A YOLOX then needs `with_batch_norm`.

    `keep_heads` says that its heads will not be trained, so nothing about them may be assumed.
    """
    preset = PRESETS.get(model)
    if model.endswith(".cfg") or (preset and not preset.weights):
        raise UserError(
            f"{model} has no weights. Name weights with --model, or add --from-scratch."
        )
    if preset and isinstance(preset.weights, TimmWeights):
        return _on_imagenet_backbone(preset, find_weights(preset.weights))
    stored = open_model(model, (KeptStartOptions if keep_heads else StartOptions).of(options))
    log.info(f"Starting from {stored.path}.")
    if not preset:
        return stored.build(), stored.info
    classes, layers = len(stored.info.classes), stored.graph().convolutions
    if isinstance(preset, YoloxPreset):
        network, info = preset.untrained(classes, batch_norm=False)
        _fill(network, [layer.folded() for layer in layers])
    else:
        network, info = preset.untrained(classes)
        _fill(network, [[x.kernel, *x.norm[:4]] if x.norm else x.folded() for x in layers])
    return network, replace(stored.info, backbone_end=info.backbone_end)


def untrained_network(model: str, options: ImportOptions) -> tuple["keras.Model", ModelInfo]:
    """The layout of a preset, a cfg or a model file, with random weights."""
    load_keras()
    import keras

    from yolov3.models.formats.keras_builder import to_keras

    if preset := PRESETS.get(model):
        return preset.untrained()
    if model.endswith(".cfg"):
        if not (cfg := read_cfg(Path(model))).yolos:
            raise UserError(f"{model} has no [yolo] section. Give a detector's cfg.")
        network, info = to_keras(from_darknet(cfg)), cfg.describe(())
    else:
        stored = open_model(model, StartOptions.of(options))
        network, info = keras.models.clone_model(stored.build()), stored.info
        with suppress(UnsupportedLayer):
            layout = stored.graph()
            if folded_convolutions(layout):
                network = to_keras(with_untrained_batch_norm(layout))
    return network, replace(info, backbone_only=True, trained_on=())


def _on_imagenet_backbone(preset: Preset, weights: Path) -> tuple["keras.Model", ModelInfo]:
    log.info(f"Starting from {weights}.")
    network, info = preset.untrained()
    _fill(network, list(timm.read_units(weights)), last=info.backbone_end)
    return network, info


def _fill(network: "keras.Model", units: Sequence[Sequence[Array]], last: str = "") -> None:
    """Give published weights to the convolutions up to `last`, and warn of those that got none.

    Weights and convolutions are paired by their shapes. So if a user adds or removes a layer in
    `nets/`, the layers after it still get their own weights.
    """
    layers = {layer.name: layer for layer in network.layers}
    names = [f"conv_{k}" for k in range(1, len(layers)) if f"conv_{k}" in layers]
    names = names[: names.index(last) + 1] if last else names
    targets = [
        [
            weight
            for each in (name, f"{name}_bn")
            if each in layers
            for weight in layers[each].weights
        ]
        for name in names
    ]
    given, needed = ([_shapes(unit) for unit in each] for each in (units, targets))
    matcher = SequenceMatcher(None, given, needed, autojunk=False)
    unfilled = dict(enumerate(names))
    for source, target, length in matcher.get_matching_blocks():
        for step in range(length):
            del unfilled[target + step]
            for weight, values in zip(targets[target + step], units[source + step], strict=True):
                weight.assign(values.reshape(weight.shape))
    if unfilled:
        log.warning(
            f"The pretrained weights fit {len(names) - len(unfilled)} of {len(names)} convolutions."
            f" These start at random: {some(list(unfilled.values()), 20)}."
        )
    elif unused := len(units) - len(names):
        log.warning(f"The network leaves out {unused} of {len(units)} pretrained convolutions.")


def _shapes(unit: Sequence[Array]) -> tuple[tuple[int, ...], ...]:
    """The shapes without their axes of length 1, which differ for a depthwise kernel in Keras."""
    return tuple(tuple(side for side in each.shape if side > 1) for each in unit)
