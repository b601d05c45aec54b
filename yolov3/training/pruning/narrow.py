"""From a trained model and its data to a narrower network, which has yet to recover."""

import keras

from utils.letterbox import Letterbox
from yolov3.data.dataset import Dataset
from yolov3.media.images import read_image
from yolov3.models.formats.keras_builder import to_keras
from yolov3.models.formats.keras_file import described_name
from yolov3.models.formats.keras_graph import from_keras
from yolov3.support.messages import log
from yolov3.training.backends.cluster import join_cluster
from yolov3.training.data.loader import Loader
from yolov3.training.options import TrainOptions
from yolov3.training.pruning.channels import is_dense
from yolov3.training.pruning.selection import slimmed
from yolov3.training.pruning.statistics import measure
from yolov3.training.setup import make_learner
from yolov3.training.start import starting_network

_WEIGHED_BATCHES = 20


def narrowed_network(dataset: Dataset, options: TrainOptions, speedup: float) -> keras.Model:
    """The options' model, for the data set's classes, with its description in its name."""
    cluster, samples = join_cluster(), dataset.splits["train"]
    original, info, *_ = starting_network(dataset, options)
    graph, loader = from_keras(original), Loader(samples, info, options, cluster)
    recipe = options.full_recipe.for_start(new_heads=False)
    learner = make_learner(original, info, options, recipe, (), loader, cluster)
    readers = [layer.name for layer in graph.layers if is_dense(layer)]
    statistics = measure(learner, list(map(loader.batch, range(_WEIGHED_BATCHES))), readers)

    typical = sorted(samples, key=lambda sample: min(sample.size) / max(sample.size))[
        len(samples) // 2
    ]
    fit = Letterbox.fit(info.tile or typical.size, info.size).with_minimal_padding(
        info.coarsest_stride
    )
    network = to_keras(slimmed(graph, statistics, fit.apply(read_image(typical.image)), speedup))
    log.info(f"Keeping {network.count_params():,} of {original.count_params():,} weights.")
    network.name = described_name(original.name, info, with_hashes=True)
    return network
