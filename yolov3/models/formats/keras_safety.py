"""Refuses a Keras model that could run code. Keras builds whatever a file's config names."""

import json
from typing import TYPE_CHECKING, Any

from yolov3.support.errors import UserError

if TYPE_CHECKING:
    import keras

_STRUCTURE = (
    "Functional",
    "DTypePolicy",
    "__keras_tensor__",
    "__tuple__",
    "__numpy__",
    "__tensor__",
)
_NAMESPACES = ("layers", "initializers", "regularizers", "constraints")
_MODULES = ("keras", "keras.src.models.functional", *(f"keras.{name}" for name in _NAMESPACES))
# Other preprocessing layers may read files, as a vocabulary is read.
_SAFE_PREPROCESSING = ("Rescaling", "Normalization", "Resizing")


def require_stock_layers(model: "keras.Model") -> None:
    """Refuse a flat, functional model whose file could not be opened again."""
    import keras

    for layer in model.operations:
        if not is_stock(layer):
            raise _refusal(f"The layer '{layer.name}'", f"is a {type(layer).__name__}")
    try:
        config = json.dumps(keras.saving.serialize_keras_object(model))
    except (TypeError, NotImplementedError) as error:
        raise _refusal("The model", "holds an object that Keras cannot save") from error
    require_stock_config(config, "The model")


def is_stock(layer: "keras.Operation") -> bool:
    """Whether a layer is one of Keras's own, and of a kind that cannot run a file's code."""
    return _stock_class(type(layer).__name__) is type(layer)


def require_stock_config(text: str | bytes, subject: str) -> None:
    """Refuse a serialized model that names anything but Keras's own harmless parts."""
    import keras

    def check(entry: dict[str, Any]) -> dict[str, Any]:
        if "class_name" in entry:
            name = entry["class_name"]
            if name not in _STRUCTURE and not _stock_class(name):
                raise _refusal(
                    subject, f"holds '{entry['config'] if name == 'function' else name}'"
                )
            if entry.get("module", "keras") not in _MODULES:
                raise _refusal(subject, f"holds '{entry['module']}.{name}'")
            if entry.get("registered_name") not in (None, name):
                raise _refusal(subject, f"holds '{entry['registered_name']}'")
        if (function := entry.get("activation")) and str(function) not in vars(keras.activations):
            raise _refusal(subject, f"holds the activation '{function}'")
        return entry

    # `compile=False` leaves the optimizer and the loss unread.
    json.loads(json.dumps(json.loads(text) | {"compile_config": None}), object_hook=check)


def _stock_class(name: str) -> type | None:
    """Keras's own class of this name, unless it wraps a function, a file or another framework."""
    import keras

    for namespace in _NAMESPACES:
        found = vars(getattr(keras, namespace)).get(name)
        # TFSMLayer, TorchModuleWrapper, JaxLayer and FlaxLayer are defined elsewhere in Keras.
        if isinstance(found, type) and found.__module__.startswith(f"keras.src.{namespace}."):
            may_read = ".preprocessing." in found.__module__ and name not in _SAFE_PREPROCESSING
            return None if may_read or name == "Lambda" else found
    return None


def _refusal(subject: str, fact: str) -> UserError:
    return UserError(
        f"{subject} {fact}, which is not among the stock keras.layers that we allow: loading such"
        " a model could run code. Build it from stock layers, with no Lambda and no arithmetic on"
        " tensors."
    )
