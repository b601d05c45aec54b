"""From a trained model and its data to a narrower network, which has yet to recover."""

from dataclasses import replace

from utils.letterbox import Letterbox
from yolov3.media.images import read_image
from yolov3.models.formats.keras_builder import to_keras
from yolov3.models.formats.keras_graph import from_keras
from yolov3.support.messages import log
from yolov3.training.data.loader import Loader
from yolov3.training.learner import Learner
from yolov3.training.plan import Plan
from yolov3.training.pruning.channels import is_dense
from yolov3.training.pruning.selection import slimmed
from yolov3.training.pruning.statistics import measure
from yolov3.training.start import Start

_WEIGHED_BATCHES = 20


def narrowed(plan: Plan, speedup: float) -> Start:
    """A plan's start, with so few channels that it is `speedup` times as fast on this processor."""
    original, info = plan.start.network, plan.info
    graph, loader, learner = from_keras(original), Loader(plan), Learner(plan)
    learner.fit_in_memory(loader.batch(0), None, frozen=False)
    readers = [layer.name for layer in graph.layers if is_dense(layer)]
    batches = [loader.batch(step) for step in range(_WEIGHED_BATCHES)]
    statistics = measure(learner, batches, readers, plan.cluster.on_gpu)

    by_shape = sorted(plan.samples, key=lambda sample: min(sample.size) / max(sample.size))
    typical = by_shape[len(by_shape) // 2]
    fit = Letterbox.fit(info.tile or typical.size, info.size)
    fit = fit.with_minimal_padding(info.coarsest_stride)
    network = to_keras(slimmed(graph, statistics, fit.apply(read_image(typical.image)), speedup))
    log.info(f"Keeping {network.count_params():,} of {original.count_params():,} weights.")
    return replace(plan.start, network=network)
