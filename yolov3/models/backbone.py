"""Finds where a network's backbone ends. The answer is stored as `ModelInfo.backbone_end`.

The backbone is that layer and all that feeds it. Training may hold it fixed, or train it slowly.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

Inputs: TypeAlias = Mapping[str, Sequence[str]]
"""For each layer's name, the names of its inputs."""


def backbone_end(inputs: Inputs, outputs: Sequence[str]) -> str:
    """The backbone's last convolution, in a network with the layer names of `nets.blocks`.

    With other names, the backbone is what all heads share.
    """
    trunk = ancestors(inputs, outputs[0]) - {outputs[0]}

    def last_convolution(end: str) -> int:
        return max(_numbers("conv", ancestors(inputs, end)), default=0)

    convolutions = _numbers("conv", trunk) or _numbers("conv", outputs[:1])
    if not convolutions:
        return last_shared_layer(inputs, outputs)
    has_two_branches = bool(_numbers("concatenate", inputs[outputs[0]]))
    if has_two_branches and (upsamplings := _numbers("upsample", trunk)):
        # YOLOX's neck begins with one convolution and an upsampling.
        last = last_convolution(f"upsample_{min(upsamplings)}") - 1
    elif residuals := _numbers("add", trunk):
        last = last_convolution(f"add_{max(residuals)}")
    elif pools := _numbers("pool", trunk):
        last = last_convolution(f"pool_{max(pools)}") + 1
    else:
        last = max(convolutions)
    return f"conv_{max((k for k in convolutions if k <= last), default=min(convolutions))}"


def last_shared_layer(inputs: Inputs, outputs: Sequence[str]) -> str:
    """The deepest layer that every output builds on."""
    shared = set.intersection(*(ancestors(inputs, name) - {name} for name in outputs))
    return deepest(inputs, shared)


def deepest(inputs: Inputs, names: Collection[str]) -> str:
    """Of some layers, the one that the most layers feed."""
    return max(names, key=lambda name: (len(ancestors(inputs, name)), name))


def ancestors(inputs: Inputs, end: str) -> set[str]:
    """The layer `end`, and every layer that feeds it."""
    return set(in_order(inputs, [end]))


def in_order(inputs: Inputs, ends: Sequence[str]) -> list[str]:
    """Some layers and all that feed them, each after its inputs, and depth first."""
    ordered: dict[str, None] = {}
    waiting = [(name, False) for name in reversed(ends)]
    seen = set()
    while waiting:
        name, has_inputs = waiting.pop()
        if has_inputs:
            ordered[name] = None
        elif name not in seen:
            seen.add(name)
            waiting += [(name, True), *((each, False) for each in reversed(inputs[name]))]
    return list(ordered)


def _numbers(kind: str, names: Iterable[str]) -> list[int]:
    """The k of each name that has the form `kind_k`."""
    return [int(found[1]) for name in names if (found := re.fullmatch(rf"{kind}_(\d+)", name))]
