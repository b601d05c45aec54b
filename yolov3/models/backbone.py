"""Finds where a network's backbone ends, by the layer names that `nets.blocks` gives."""

from collections.abc import Mapping, Sequence


def backbone_end(inputs: Mapping[str, Sequence[str]], first_output: str) -> str:
    """The last convolution of the last residual block or, with none, the one after the last pool.

    `inputs` names each layer's inputs.
    """

    def highest(kind: str, end: str) -> int:
        parts = (name.partition("_") for name in ancestors(inputs, end))
        return max((int(n) for first, _, n in parts if first == kind and n.isdigit()), default=0)

    last = highest("conv", first_output) - 1
    for kind, beyond in (("add", 0), ("pool", 1)):
        if number := highest(kind, first_output):
            last = min(last, highest("conv", f"{kind}_{number}") + beyond)
            break
    return f"conv_{max(last, 1)}"


def ancestors(inputs: Mapping[str, Sequence[str]], end: str) -> set[str]:
    """The layer `end`, and every layer that feeds it."""
    names, waiting = set(), [end]
    while waiting:
        if (name := waiting.pop()) not in names:
            names.add(name)
            waiting += inputs[name]
    return names
