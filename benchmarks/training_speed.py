"""Whole training steps on bccd, loading included, beside the same network in plain PyTorch.

PyTorch gets our batches, a cheaper loss and no weight average, so it has less to do.
"""

import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import cyclopts

import yolov3
from benchmarks.common import SHARED, in_own_process, report
from yolov3.models.formats.keras_graph import from_keras
from yolov3.models.graph import Graph
from yolov3.support.runtimes import load_keras
from yolov3.support.threads import THREADS
from yolov3.training.options import TrainOptions
from yolov3.training.schedule import Rates

if TYPE_CHECKING:
    from yolov3.training.data.loader import Batch

NANO = "yolox-nano"
STEPS = {
    NANO: 32,
    "yolov3-tiny": 24,
    "yolo-fastest-xl": 16,
    "yolov3-slim": 16,
}
STEPS |= {"yolov3-resnet18": 10, "yolov3-resnet50": 4, "yolov3": 4, "yolov3-spp": 4}
WARM_UP, SIZE = 3, "416"


def measure(model: str, library: str, steps: int) -> float:
    """Images a second."""
    load_keras()
    from yolov3.training.backends.cluster import join_cluster
    from yolov3.training.data.loader import Loader
    from yolov3.training.learner import Learner
    from yolov3.training.plan import make_plan
    from yolov3.training.start import open_start

    dataset = yolov3.load_dataset(SHARED / "data/bccd")
    # Nano is timed as it is fine-tuned, and PyTorch leaves the same first layers fixed.
    start = SHARED / "yolox/yolox_nano.onnx" if model == NANO else model
    options = TrainOptions(
        model=start, from_scratch=model != NANO, size=SIZE, recipe=yolov3.Recipe(crop=0)
    )
    cluster = join_cluster()
    plan = make_plan(open_start(dataset, options, cluster.on_gpu), dataset, options, cluster)
    step: Callable[[Batch], object]
    if library == "PyTorch":
        step = torch_step(from_keras(plan.start.network), plan.start.fixed_layers)
    else:
        learner = Learner(plan)

        def step(batch: "Batch") -> object:
            return learner.step(batch, Rates(1e-4, 1e-4, 0.9), frozen=False)()

    times = []
    for batch in Loader(plan).batches(0, WARM_UP + steps + THREADS):
        step(batch)
        times.append(time.perf_counter())
        if len(times) == WARM_UP + steps:  # while batches are still being made ahead
            break
    return steps * plan.batch_size / (times[-1] - times[WARM_UP - 1])


def torch_step(graph: Graph, fixed: Collection[str]) -> Callable[["Batch"], None]:
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

    from benchmarks.torch_yolo import TorchYolo

    network = TorchYolo(graph, training=True)
    for layer, block in zip(graph.layers, network.blocks, strict=True):
        block.requires_grad_(layer.name not in fixed)
    learning = [each for each in network.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(learning, 1e-4, fused=True)

    def step(batch: "Batch") -> None:
        outputs = network(torch.from_numpy(batch.images))
        loss = torch.stack([cross_entropy(each, torch.zeros_like(each)) for each in outputs]).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()  # which waits for a GPU

    return step


def main(*models: str) -> None:
    """Time some presets; by default all."""
    rows, met = [], True
    for model in models or STEPS:
        ours, peer = (
            in_own_process(measure, model, library, STEPS[model]) for library in ("ours", "PyTorch")
        )
        target = 1.2 if model == NANO else 1
        rows.append([model, f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.2f}", target])
        met &= ours >= target * peer
    report(["Images a second", "Ours", "PyTorch", "Ratio", "Target"], rows, met)


if __name__ == "__main__":
    cyclopts.run(main)
