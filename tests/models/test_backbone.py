import numpy as np
import pytest

from yolov3.models.backbone import ancestors, backbone_end, in_order


def test_with_unfamiliar_names_the_backbone_is_what_all_heads_share():
    inputs = {"in": [], "stem": ["in"], "add_1": ["stem"], "neck": ["add_1"]}
    inputs |= {"coarse": ["neck"], "fine": ["add_1"]}
    assert backbone_end(inputs, ["coarse", "fine"]) == "add_1"


@pytest.mark.parametrize("seed", range(30))
def test_the_end_is_always_a_real_layer_before_the_output(seed):
    rng = np.random.default_rng(seed)
    inputs = {"images": []}
    for number in rng.permutation(40)[: rng.integers(1, 12)]:
        kind = rng.choice(["conv", "add", "pool", "upsample", "concatenate", "block"])
        inputs[f"{kind}_{number}"] = [list(inputs)[-1], str(rng.choice(list(inputs)))]
    inputs["out"] = [list(inputs)[-1]]
    assert backbone_end(inputs, ["out"]) in ancestors(inputs, "out") - {"out"}
    assert in_order(inputs, ["out"]) == list(inputs)
