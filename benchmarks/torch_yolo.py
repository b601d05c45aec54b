"""A cfg's network in plain PyTorch, as a peer to be timed against."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from yolov3.models.formats import darknet_sections as sections
from yolov3.models.formats.darknet_cfg import Cfg
from yolov3.models.formats.darknet_weights import read_units
from yolov3.support.runtimes import cpu_has

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class TorchYolo(nn.Module):
    """Takes uint8 images and gives logits, channels-last, in bfloat16 where that is native."""

    def __init__(self, layout: Sequence[sections.Section]) -> None:
        super().__init__()
        self.layout, self.in_bfloat16 = layout, DEVICE == "cuda" or cpu_has("bf16")
        self.blocks = nn.ModuleList(map(_block, layout))
        self.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]

    @classmethod
    def for_prediction(cls, cfg: Cfg, weights: Path) -> "TorchYolo":
        """With Darknet's weights, and batch norm folded."""
        model = cls(cfg.sections).eval().requires_grad_(False)
        blocks: list[Any] = [block for block in model.blocks if isinstance(block, nn.Sequential)]
        for block, (kernel, *rest) in zip(
            blocks, read_units(weights, cfg.convolutions), strict=True
        ):
            values = [kernel.transpose(3, 2, 0, 1), *rest]
            for own, value in zip(block.state_dict().values(), values, strict=False):
                own.copy_(torch.from_numpy(np.ascontiguousarray(value)))
            if len(block) > 1:
                block[0] = nn.utils.fuse_conv_bn_eval(block[0], block[1])
                del block[1]
        return model.to(torch.bfloat16) if model.in_bfloat16 else model

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        x, earlier, outputs = images.to(DEVICE).permute(0, 3, 1, 2) / 255, list[torch.Tensor](), []
        with torch.autocast(DEVICE, torch.bfloat16, enabled=self.in_bfloat16):
            for section, block in zip(self.layout, self.blocks, strict=True):
                match section:
                    case sections.Shortcut(sources):
                        x = x + earlier[sources[0]]
                    case sections.Route(sources):
                        x = torch.cat([earlier[place] for place in sources], 1)
                    case sections.MaxPool(size, 1):
                        x = block(functional.pad(x, ((size - 1) // 2, size // 2) * 2, "replicate"))
                    case sections.Yolo():
                        outputs.append(x.permute(0, 2, 3, 1).float())
                    case _:
                        x = block(x)
                earlier.append(x)
        return outputs


def _block(section: sections.Section) -> nn.Module:
    match section:
        case sections.Convolution(channels, filters, size, stride, padding, batch_norm=normed):
            convolution = nn.Conv2d(
                channels, filters, size, stride, padding, groups=section.groups, bias=not normed
            )
            rest: list[nn.Module] = [nn.BatchNorm2d(filters)] if normed else []
            rest += [nn.LeakyReLU(0.1, inplace=True)] if section.activation == "leaky" else []
            return nn.Sequential(convolution, *rest)
        case sections.MaxPool(size, stride):
            return nn.MaxPool2d(size, stride)
        case sections.Upsample(stride):
            return nn.Upsample(scale_factor=stride)
    return nn.Identity()
