"""ONNX Runtime: the engine for `.onnx` exports, for the light install, and for CUDA."""

from pathlib import Path

from yolov3.inference.engines.engine import GPU_SIDE_STEP, Engine, Output
from yolov3.models.formats.exported import KEY, ExportInfo
from yolov3.models.formats.onnx_session import cpu_session
from yolov3.models.info import StoredModel
from yolov3.support.messages import log
from yolov3.support.options import Precision
from yolov3.support.runtimes import import_library, silenced

_CUDA = "CUDAExecutionProvider"


def build_onnx(stored: StoredModel, precision: Precision) -> Engine:
    """A stored model, in float32."""
    from yolov3.models.formats.onnx_writer import to_onnx

    if precision not in ("auto", "fp32"):
        log.warning(f"{precision} needs OpenVINO, which is not installed: computing in fp32.")
    session = cpu_session(to_onnx(stored.graph()).SerializeToString())
    return Engine.unbatched(lambda image: session.run(None, {"images": image}), Output.LOGITS)


def has_cuda_build() -> bool:
    """Whether the installed ONNX Runtime is `onnxruntime-gpu`."""
    return _CUDA in import_library("onnxruntime").get_available_providers()


def build_onnx_on_gpu(stored: StoredModel) -> Engine | None:
    """A stored model on CUDA, in float32. If CUDA does not load, this warns and returns None."""
    from yolov3.models.formats.onnx_writer import to_onnx

    runtime = import_library("onnxruntime")
    graph = to_onnx(stored.graph()).SerializeToString()
    # By default, it would time every convolution algorithm anew for each input shape.
    provider = _CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}
    with silenced():  # it prints its failures on standard output, where the results may be going
        if hasattr(runtime, "preload_dlls"):  # new in 1.21
            runtime.preload_dlls()  # finds CUDA and cuDNN where pip installs them
        session = runtime.InferenceSession(graph, providers=[provider])
    if _CUDA not in session.get_providers():  # it has fallen back on the CPU
        log.warning(
            "ONNX Runtime cannot use the GPU. Install the CUDA and cuDNN that it needs with:"
            ' pip install "onnxruntime-gpu[cuda,cudnn]". To see its own reason, run:'
            ' python -c "import onnxruntime; onnxruntime.preload_dlls()"'
        )
        return None
    session.disable_fallback()  # a later fallback would print on standard output too
    return Engine(
        lambda images: session.run(None, {"images": images}), Output.LOGITS, side_step=GPU_SIDE_STEP
    )


def open_onnx(path: Path) -> tuple[ExportInfo, Engine]:
    session = cpu_session(path.read_bytes())
    export = ExportInfo.from_json(session.get_modelmeta().custom_metadata_map.get(KEY), path)
    return export, Engine.unbatched(
        lambda image: session.run(export.outputs, {"images": image}), Output.of(export)
    )
