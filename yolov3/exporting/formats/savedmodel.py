"""TensorFlow's SavedModel: a folder."""

from pathlib import Path

from utils.boxes import Array
from yolov3.exporting.format import Format, Job, Written
from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.formats.exported import MEMBER
from yolov3.support.errors import UserError
from yolov3.support.runtimes import load_keras


def require_tensorflow() -> None:
    load_keras()
    import keras

    if keras.backend.backend() != "tensorflow":
        raise UserError("Exporting in this format needs KERAS_BACKEND=tensorflow.")


def _write(job: Job, path: Path) -> Written:
    import tensorflow as tf

    from yolov3.exporting.serving import serving_module

    module = serving_module(job.model.build(), job.export)
    tf.saved_model.save(module, str(path), {"serving_default": module.serve})
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / MEMBER).write_text(job.export.to_json())
    loaded = tf.saved_model.load(str(path))

    def run(image: Array) -> list[Array]:
        outputs = loaded.signatures["serving_default"](images=tf.constant(image))
        return [outputs[name].numpy() for name in job.export.outputs]

    return Written(job.export.model, Engine.unbatched(run, Output.of(job.export)), "TensorFlow")


FORMAT = Format(("",), ("fp32",), _write, lambda precision: require_tensorflow())
