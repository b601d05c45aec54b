"""What a YOLOX network needs beyond YOLOv3's, whichever file it came from."""

from collections.abc import Iterable

from utils.boxes import Array
from utils.heads import BOX, Head, branch_mask, class_count
from yolov3.models.graph import Concatenate, Convolution, Graph

SCALE_X_Y = 256.0
"""So wide that the sigmoid is YOLOX's straight line, to 0.005 cells at a distance of six cells."""


def yolox_heads(strides: Iterable[int] = (8, 16, 32)) -> tuple[Head, ...]:
    """YOLOX's heads as heads of ours. Each has one anchor, which is a cell."""
    return tuple(Head(stride, ((stride, stride),), SCALE_X_Y) for stride in strides)


def box_inputs(network: Graph) -> dict[str, int]:
    """For each output layer with two branches, how many of its first inputs are the box branch.

    The other inputs are the class branch. The result is empty for a YOLOv3. It is read from the
    network itself, so it holds for as long as the box's weights on the class branch stay zero.
    """
    layers = {layer.name: layer for layer in network.layers}
    counts = {}
    for output in (layers[name] for name in network.outputs):
        both = layers[output.inputs[0]]
        if isinstance(output, Convolution) and isinstance(both, Concatenate):
            count = network.channels[both.inputs[0]]
            if len(both.inputs) == 2 and not output.kernel[:, :, count:, BOX].any():
                counts[output.name] = count
    return counts


def kernel_masks(network: Graph, classes: int | None = None) -> dict[str, Array]:
    """`utils.heads.branch_mask` for each output layer with two branches, by the layer's name.

    With `classes`, the masks fit those layers once they are changed to that many classes.
    """
    masks = {}
    for name, count in box_inputs(network).items():
        both = network.channels[network.inputs[name][0]]
        own_classes = class_count(1, network.channels[name])
        masks[name] = branch_mask(count, both - count, classes or own_classes)
    return masks
