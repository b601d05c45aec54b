"""Reads a Darknet cfg as Darknet does. A key that we would get wrong is refused, with its line."""

import math
import re
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from utils.boxes import Size
from utils.heads import Head, channel_count
from yolov3.models.backbone import backbone_end
from yolov3.models.formats import darknet_sections as sections
from yolov3.models.formats.darknet_graph import from_darknet
from yolov3.models.formats.darknet_sections import Convolution, Layout, Section, Yolo
from yolov3.models.info import ModelInfo
from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE, read_lines
from yolov3.support.options import MAX_SIDE

MAX_SECTIONS = 1000
MAX_VALUES = 500_000_000
OUR_KEY = "# yolov3-keras: "
"""The start of a line that holds a setting for us. Other programs take the line for a comment."""

_ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "max": "maxpool",
    "avg": "avgpool",
    "soft": "softmax",
}
# Every other key is refused unless it is 0, which is how Darknet switches a feature off.
_HARMLESS_ANYWHERE = (
    "stopbackward onlyforward dont_update burnin_update train_only_bn learning_rate"
)
_KNOWN_KEYS = {
    "convolutional": "filters size stride stride_x stride_y groups pad padding dilation"
    " batch_normalize activation assisted_excitation grad_centr",
    "shortcut": "from activation alpha beta",
    "scale_channels": "from activation",
    "route": "layers groups group_id",
    "upsample": "stride scale",
    "maxpool": "size stride stride_x stride_y padding pad",
    "dropout": "probability dropblock dropblock_size_rel dropblock_size_abs",
    "avgpool": "",
    "softmax": "groups",
    "yolo": "classes num mask anchors scale_x_y ignore_thresh truth_thresh jitter random resize max"
    " nms_kind beta_nms iou_loss iou_thresh iou_thresh_kind iou_normalizer cls_normalizer"
    " obj_normalizer delta_normalizer max_delta label_smooth_eps focal_loss objectness_smooth"
    " counters_per_class show_details",
}


@dataclass(frozen=True)
class Cfg(Layout):
    """A cfg that has been read and checked: the shapes of its sections fit one another."""

    path: Path
    size: Size
    letterbox: bool
    stride_multiple: int
    """What the input's sides must be multiples of, for every section's stride to divide them."""
    multi_label: bool
    box_voting: bool
    tile: int

    @property
    def convolutions(self) -> list[Convolution]:
        return [section for section in self.sections if isinstance(section, Convolution)]

    @property
    def yolos(self) -> list[Yolo]:
        return [section for section in self.sections if isinstance(section, Yolo)]

    @property
    def convolutions_before_output(self) -> int:
        """How many convolutions come before the first whose size depends on the classes."""
        trunk = self.sections[: self.sections.index(self.yolos[0])]
        return sum(isinstance(section, Convolution) for section in trunk) - 1

    @property
    def backbone_convolutions(self) -> int:
        """How many of the first convolutions make up the backbone."""
        network = from_darknet(self)
        return int(backbone_end(network.inputs, network.outputs).removeprefix("conv_"))

    def describe(
        self, classes: tuple[str, ...], convolutions_filled: int | None = None
    ) -> ModelInfo:
        """The network's description. By default, every convolution has trained weights."""
        filled = len(self.convolutions) if convolutions_filled is None else convolutions_filled
        return ModelInfo(
            classes=classes,
            heads=tuple(yolo.head for yolo in self.yolos),
            size=self.size,
            letterbox=self.letterbox,
            backbone_end=f"conv_{min(self.backbone_convolutions, filled)}",
            backbone_only=filled < len(self.convolutions),
            multi_label=self.multi_label,
            box_voting=self.box_voting,
            tile=(self.tile, self.tile) if self.tile else None,
            side_multiple=math.lcm(
                self.stride_multiple, math.gcd(ModelInfo.side_multiple, *self.size)
            ),
        )


class _Shape(NamedTuple):
    width: int
    height: int
    channels: int


@dataclass
class _Block:
    """One section's text: each key's line and value."""

    path: Path
    line: int
    kind: str
    entries: dict[str, tuple[int, str]] = field(default_factory=dict)

    def refuse(self, cause: str, key: str = "") -> UserError:
        if key not in self.entries:
            return UserError(f"{self.path}, line {self.line}: [{self.kind}] {cause}.")
        line, value = self.entries[key]
        return UserError(f"{self.path}, line {line}: {key}={value} {cause}.")

    def numbers(self, key: str, *default: float) -> list[float]:
        if key not in self.entries:
            if not default:
                raise self.refuse(f"needs the key '{key}'")
            return list(default)
        try:
            values = [float(word) for word in self.entries[key][1].rstrip(",").split(",")]
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise self.refuse("is not a number", key)
        return values

    def number(self, key: str, *default: float) -> float:
        value, *others = self.numbers(key, *default)
        if others:
            raise self.refuse("must be one number, with a point for decimals", key)
        return value

    def whole(self, key: str, *default: int, low: int = 1, high: int = 100_000) -> int:
        value = self.number(key, *default)
        if value % 1 or not low <= value <= high:
            raise self.refuse(f"must be a whole number from {low} to {high}", key)
        return int(value)

    def stride(self) -> int:
        stride = self.whole("stride", 1)
        if self.whole("stride_x", stride) != self.whole("stride_y", stride):
            raise self.refuse("has unequal stride_x and stride_y, which is not supported")
        return self.whole("stride_x", stride)

    def require_default(self, *keys: str) -> None:
        """Refuse factors other than 1, which no published network has."""
        for key in keys:
            if self.number(key, 1) != 1:
                raise self.refuse(f"is not supported in [{self.kind}]", key)

    def activation(self, default: str) -> str:
        name = self.entries.get("activation", (0, default))[1]
        if name not in sections.ACTIVATIONS:
            supported = ", ".join(sections.ACTIVATIONS)
            raise self.refuse(f"is not supported (these are: {supported})", "activation")
        return name

    def sources(self, key: str, here: int) -> tuple[int, ...]:
        indices = [value + here if value < 0 else value for value in self.numbers(key)]
        if any(index % 1 or not 0 <= index < here for index in indices):
            raise self.refuse("must point to earlier sections", key)
        return tuple(map(int, indices))


def read_cfg(path: Path) -> Cfg:
    """Parse and check a cfg, without Keras."""
    net, *blocks = _read_blocks(path)
    for block in blocks:
        _refuse_unknown(block)
    size = net.whole("width", high=MAX_SIDE), net.whole("height", high=MAX_SIDE)
    channels = net.whole("channels")
    if channels not in (1, 3):
        raise net.refuse("is not supported: the input must be grey or RGB", "channels")
    multiple = _stride_multiple(blocks)
    for key, side in zip(("width", "height"), size, strict=True):
        if side % multiple:
            raise net.refuse(f"must be a multiple of {multiple}, the network's stride", key)

    parsed: list[Section] = []
    shapes: list[_Shape] = []
    for block in blocks:
        x = shapes[-1] if shapes else _Shape(*size, channels)
        section, shape = _parse(block, x, shapes, size)
        if min(shape) < 1:
            raise block.refuse("leaves nothing of its input")
        parsed.append(section)
        shapes.append(shape)

    cfg = Cfg(
        path=path,
        size=size,
        letterbox=bool(net.number("letter_box", 0)),
        sections=tuple(parsed),
        grey=channels == 1,
        stride_multiple=multiple,
        multi_label=bool(net.number("multi_label", 1)),
        box_voting=bool(net.number("box_voting", 0)),
        tile=net.whole("tile", 0, low=0),
    )
    if len({yolo.classes for yolo in cfg.yolos}) > 1:
        raise UserError(f"{path}: the [yolo] sections must all have the same 'classes'.")
    if not 0 < sum(convolution.value_count for convolution in cfg.convolutions) <= MAX_VALUES:
        raise UserError(f"{path} must describe a network of 1 to {MAX_VALUES:,} weights.")
    return cfg


def _read_blocks(path: Path) -> list[_Block]:
    blocks: list[_Block] = []
    for number, line in read_lines(path, MEGABYTE):
        line = line.removeprefix(OUR_KEY)
        if line.startswith(("#", ";")):
            continue
        line = re.sub(r"\s|#.*", "", line)
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            blocks.append(_Block(path, number, _ALIASES.get(line[1:-1], line[1:-1])))
        elif blocks and equals:
            blocks[-1].entries.setdefault(key, (number, value))
        else:
            raise UserError(f"{path}, line {number}: expected [section] or key=value. Is it a cfg?")
    if not blocks or blocks[0].kind != "net":
        raise UserError(f"{path} does not begin with [net]. Is it a Darknet cfg?")
    if len(blocks) > MAX_SECTIONS:
        raise UserError(f"{path} has {len(blocks):,} sections, past the limit of {MAX_SECTIONS:,}.")
    return blocks


def _refuse_unknown(block: _Block) -> None:
    if block.kind not in _KNOWN_KEYS:
        raise block.refuse(f"is not a supported section (these are: {', '.join(_KNOWN_KEYS)})")
    known = f"{_KNOWN_KEYS[block.kind]} {_HARMLESS_ANYWHERE}".split()
    for key, (_, value) in block.entries.items():
        if key not in known and (value not in ("0", "none") or key == "share_index"):
            raise block.refuse(f"is not supported in [{block.kind}]", key)


def _stride_multiple(blocks: list[_Block]) -> int:
    strides: list[Fraction] = []
    for block in blocks:
        stride = strides[-1] if strides else Fraction(1)
        match block.kind:
            case "convolutional" | "maxpool":
                stride *= block.stride()
            case "upsample":
                stride /= block.whole("stride", 2, high=64)
            case "route" | "scale_channels":
                key = "layers" if block.kind == "route" else "from"
                stride = strides[block.sources(key, len(strides))[0]]
        strides.append(stride)
    return math.lcm(*(stride.numerator for stride in strides))


def _parse(block: _Block, x: _Shape, earlier: list[_Shape], size: Size) -> tuple[Section, _Shape]:
    match block.kind:
        case "convolutional":
            return _convolution(block, x)
        case "shortcut":
            return _shortcut(block, x, earlier), x
        case "scale_channels":
            return _scale_channels(block, x, earlier)
        case "route":
            return _route(block, earlier)
        case "upsample":
            block.require_default("scale")
            stride = block.whole("stride", 2, high=64)
            return sections.Upsample(stride), _Shape(
                x.width * stride, x.height * stride, x.channels
            )
        case "maxpool":
            window = block.whole("size", block.whole("stride", 1))
            padding = block.whole("padding", window - 1, low=0, high=window - 1)
            pool = sections.MaxPool(window, block.stride(), padding)
            return pool, _slide(x, window, pool.stride, padding, x.channels)
        case "avgpool":
            return sections.AveragePool(), _Shape(1, 1, x.channels)
        case "softmax":
            block.whole("groups", 1, high=1)
            return sections.Softmax(), x
        case "dropout":
            return sections.Dropout(), x
        case _:
            return _yolo(block, x, size), x


def _slide(x: _Shape, window: int, stride: int, padding: int, channels: int) -> _Shape:
    width, height = ((side + padding - window) // stride + 1 for side in x[:2])
    return _Shape(width, height, channels)


def _convolution(block: _Block, x: _Shape) -> tuple[Section, _Shape]:
    filters, groups, size = (block.whole(key, 1) for key in ("filters", "groups", "size"))
    padding = size // 2 if block.number("pad", 0) else block.whole("padding", 0, low=0)
    dilation = block.whole("dilation", 1) if size > 1 else 1
    if filters % groups or x.channels % groups:
        raise block.refuse(f"must divide {x.channels} channels and {filters} filters", "groups")
    if dilation > 1 and 2 * padding != size - 1:
        raise block.refuse("is supported only with pad=1 and an odd size", "dilation")
    convolution = Convolution(
        channels=x.channels,
        filters=filters,
        size=size,
        stride=block.stride(),
        padding=padding * dilation,
        groups=groups,
        dilation=dilation,
        batch_norm=bool(block.number("batch_normalize", 0)),
        activation=block.activation("logistic"),
    )
    return convolution, _slide(x, size, convolution.stride, 2 * padding, filters)


def _shortcut(block: _Block, x: _Shape, earlier: list[_Shape]) -> Section:
    sources = block.sources("from", len(earlier))
    block.require_default("alpha", "beta")
    if any(earlier[i][:2] != x[:2] for i in sources):
        raise block.refuse("adds maps of different sizes, which is not supported", "from")
    return sections.Shortcut(sources, block.activation("linear"))


def _scale_channels(block: _Block, x: _Shape, earlier: list[_Shape]) -> tuple[Section, _Shape]:
    source, *others = block.sources("from", len(earlier))
    if others:
        raise block.refuse("must point to one section", "from")
    channels = earlier[source].channels
    if x != (1, 1, channels):
        raise block.refuse(f"needs a 1x1 map of {channels} channels before it, as from [avgpool]")
    return sections.ScaleChannels(source, block.activation("linear")), earlier[source]


def _route(block: _Block, earlier: list[_Shape]) -> tuple[Section, _Shape]:
    sources = block.sources("layers", len(earlier))
    groups = block.whole("groups", 1)
    shapes = [earlier[i] for i in sources]
    if len({shape[:2] for shape in shapes}) > 1:
        raise block.refuse("joins maps of different sizes", "layers")
    if any(shape.channels % groups for shape in shapes):
        raise block.refuse("must divide the channels of each input", "groups")
    route = sections.Route(sources, groups, block.whole("group_id", 0, low=0, high=groups - 1))
    return route, shapes[0]._replace(channels=sum(shape.channels for shape in shapes) // groups)


def _yolo(block: _Block, x: _Shape, size: Size) -> Section:
    classes, count, values = (
        block.whole("classes", 20),
        block.whole("num", 1),
        block.numbers("anchors"),
    )
    if len(values) < 2 * count or min(values) <= 0:
        raise block.refuse(f"must hold num={count} pairs of positive numbers", "anchors")
    mask = block.numbers("mask", *range(count))
    if any(index not in range(count) for index in mask):
        raise block.refuse(f"must pick among num={count} anchors, counted from 0", "mask")
    needed = channel_count(len(mask), classes)
    if x.channels != needed:
        raise block.refuse(
            f"with classes={classes} needs filters={needed} in the section before, not {x.channels}"
        )
    stride = size[0] // x.width
    if (x.width * stride, x.height * stride) != size:
        raise block.refuse(f"has a {x.width}x{x.height} grid, which must divide the input evenly")
    anchors = tuple((values[2 * int(index)], values[2 * int(index) + 1]) for index in mask)
    return Yolo(Head(stride, anchors, block.number("scale_x_y", 1)), classes)
