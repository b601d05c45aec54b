"""Appends box decoding, and NMS if it is wanted, to a network's ONNX graph."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from utils.anchors import MAX_LOG_SIZE
from utils.boxes import Array
from utils.heads import CENTRE, CLASSES, OBJECTNESS, SIZE, Head, channel_count
from utils.nms import MIN_VOTING_SCORE, VOTING_IOU
from yolov3.models.formats.exported import KEY, NMS_CANDIDATES, ExportInfo
from yolov3.models.formats.onnx_writer import Nodes

_TYPES = {"boxes": TensorProto.FLOAT, "scores": TensorProto.FLOAT, "class_ids": TensorProto.INT64}


def add_tail(model: onnx.ModelProto, export: ExportInfo) -> None:
    """Change a graph that gives logits into the one that `export` describes."""
    graph, classes = Nodes("tail/"), len(export.model.classes)
    heads = zip(model.graph.output, export.model.heads, strict=True)
    decoded = [_decode(graph, logits.name, head, export) for logits, head in heads]
    boxes, scores = (graph.add("Concat", *parts, axis=1) for parts in zip(*decoded, strict=True))

    with_nms = export.nms_iou is not None
    batch = 1 if with_nms or export.fixed_size else "batch"
    results = _suppress(graph, boxes, scores, export) if with_nms else [boxes, scores]
    row_shapes = {"boxes": [4], "scores": [] if with_nms else [classes], "class_ids": []}
    del model.graph.output[:], model.graph.value_info[:]
    for name, result in zip(export.outputs, results, strict=True):
        graph.add("Identity", result, output=name)
        shape = [batch, export.max_detections if with_nms else "slots", *row_shapes[name]]
        model.graph.output.append(helper.make_tensor_value_info(name, _TYPES[name], shape))

    sides = export.model.size[::-1] if export.fixed_size else ("height", "width")
    images = helper.make_tensor_value_info("images", TensorProto.UINT8, [batch, *sides, 3])
    model.graph.input[0].CopyFrom(images)
    model.graph.node.extend(graph.nodes)
    model.graph.initializer.extend(graph.constants)
    helper.set_model_props(model, {KEY: export.to_json()})


def _decode(graph: Nodes, logits: str, head: Head, export: ExportInfo) -> tuple[str, str]:
    """As `utils.anchors.decode`: boxes (batch, N, 4) and scores (batch, N, classes)."""
    add, classes = graph.add, len(export.model.classes)
    logits = add("Reshape", logits, _int64([0, 0, 0, len(head.anchors), channel_count(1, classes)]))

    def channels(span: slice) -> str:
        start, end, _ = span.indices(channel_count(1, classes))
        return add("Slice", logits, _int64([start]), _int64([end]), _int64([4]))

    def counting(axis: int, step: list[int], shape: list[int]) -> str:
        length = add("Gather", add("Shape", logits), _int64(axis))
        numbers = add("Cast", add("Range", _int64(0), length, _int64(1)), to=TensorProto.FLOAT)
        return add("Mul", add("Reshape", numbers, _int64(shape)), _float32(step))

    cells: str | Array
    if export.fixed_size:  # OpenCV 4 cannot count along a shape
        grid = np.meshgrid(*(range(side // head.stride) for side in export.model.size))
        cells = _float32(np.stack(grid, axis=-1)[None, :, :, None])
    else:
        cells = add("Add", counting(1, [0, 1], [-1, 1, 1, 1]), counting(2, [1, 0], [-1, 1, 1]))
    # This equals the sigmoid's form, but keeps its precision with YOLOX's wide `scale_x_y`.
    offset = add("Tanh", add("Mul", channels(CENTRE), _float32(0.5)))
    offset = add("Add", add("Mul", offset, _float32(head.scale_x_y / 2)), _float32(0.5))
    centre = add("Mul", add("Add", cells, offset), _float32(head.stride))
    growth = add("Exp", add("Min", channels(SIZE), _float32(MAX_LOG_SIZE)))
    half = add("Mul", growth, _float32(head.anchors) / 2)
    boxes = add("Concat", add("Sub", centre, half), add("Add", centre, half), axis=4)
    objectness = add("Sigmoid", channels(slice(OBJECTNESS, OBJECTNESS + 1)))
    scores = add("Mul", objectness, add("Sigmoid", channels(CLASSES)))
    return (
        add("Reshape", boxes, _int64([0, -1, 4])),
        add("Reshape", scores, _int64([0, -1, classes])),
    )


def _suppress(graph: Nodes, boxes: str, scores: str, export: ExportInfo) -> list[str]:
    """NMS. It gives the kept boxes, best first, and fills up to a fixed count with scores of 0."""
    add, classes, limit = graph.add, len(export.model.classes), export.max_detections

    def best(values: str, count: str | Array) -> tuple[str, str]:
        top = add("TopK", values, count)
        graph.nodes[-1].output.append(f"{top}_indices")
        return top, f"{top}_indices"

    if not export.model.multi_label:
        winners = add("ArgMax", scores, axis=2)
        scores = add("Where", add("Equal", winners, _int64(range(classes))), scores, _float32(0))
    scores = add("Reshape", scores, _int64([-1]))
    scores, indices = best(scores, add("Min", add("Shape", scores), _int64([NMS_CANDIDATES])))
    boxes = add("Gather", boxes, add("Div", indices, _int64(classes)), axis=1)
    class_ids = add("Mod", indices, _int64(classes))

    in_class = add("Equal", class_ids, _int64(range(classes)).reshape(1, -1, 1))
    by_class = add("Where", in_class, scores, _float32(0))
    settings = _int64([limit]), _float32([export.nms_iou]), _float32([0])
    kept = add("Gather", add("NonMaxSuppression", boxes, by_class, *settings), _int64(2), axis=1)

    filler = np.zeros(limit)
    kept_scores = add("Concat", add("Gather", scores, kept), _float32(filler), axis=0)
    kept_scores, order = best(kept_scores, _int64([limit]))
    kept = add("Gather", add("Concat", kept, _int64(filler), axis=0), order)
    boxes = add("Squeeze", boxes, _int64([0]))
    kept_boxes = add("Gather", boxes, kept)
    if export.model.box_voting:
        kept_boxes = _vote(graph, boxes, scores, class_ids, kept)
    rows = kept_boxes, kept_scores, add("Gather", class_ids, kept)
    return [add("Unsqueeze", each, _int64([0])) for each in rows]


def _vote(graph: Nodes, boxes: str, scores: str, class_ids: str, kept: str) -> str:
    """As `utils.nms.vote`."""
    add, floor = graph.add, _float32(MIN_VOTING_SCORE)

    def of_kept(values: str) -> str:
        return add("Unsqueeze", add("Gather", values, kept), _int64([1]))

    def overlap(low: str, high: str) -> str:
        return add(
            "Relu", add("Sub", add("Min", of_kept(high), high), add("Max", of_kept(low), low))
        )

    x1, y1, x2, y2 = (add("Gather", boxes, _int64(column), axis=1) for column in range(4))
    areas = add("Mul", add("Sub", x2, x1), add("Sub", y2, y1))
    shared = add("Mul", overlap(x1, x2), overlap(y1, y2))
    union = add("Sub", add("Add", of_kept(areas), areas), shared)
    close = add("Greater", shared, add("Mul", union, _float32(VOTING_IOU)))
    voting = add("And", close, add("Equal", of_kept(class_ids), class_ids))
    weights = add("Where", add("And", voting, add("Greater", scores, floor)), scores, _float32(0))
    total = add("ReduceSum", weights, _int64([1]))
    mean = add("Div", add("MatMul", weights, boxes), add("Max", total, floor))
    return add("Where", add("Greater", total, _float32(0)), mean, add("Gather", boxes, kept))


def _int64(values: object) -> Array:
    return np.array(values, np.int64)


def _float32(values: object) -> Array:
    return np.array(values, np.float32)
