"""The backbones. Each returns its feature maps, finest first."""

from collections.abc import Sequence

from nets.blocks import Blocks, Tensor

DARKNET53_DEPTHS = (1, 2, 8, 8, 4)


def darknet53(net: Blocks, depths: Sequence[int] = DARKNET53_DEPTHS) -> tuple[Tensor, ...]:
    """Five residual stages; features at strides 8, 16 and 32."""
    stride1 = net.conv(net.images, 32, 3)
    stride2 = _stage(net, stride1, 64, depths[0])
    stride4 = _stage(net, stride2, 128, depths[1])
    stride8 = _stage(net, stride4, 256, depths[2])
    stride16 = _stage(net, stride8, 512, depths[3])
    stride32 = _stage(net, stride16, 1024, depths[4])
    return stride8, stride16, stride32


def darknet_tiny(net: Blocks) -> tuple[Tensor, ...]:
    """Seven convolutions with pooling between; features at strides 16 and 32."""
    x = net.images
    for filters in (16, 32, 64, 128):
        x = net.max_pool(net.conv(x, filters, 3), 2, stride=2)
    stride16 = net.conv(x, 256, 3)
    x = net.conv(net.max_pool(stride16, 2, stride=2), 512, 3)
    stride32 = net.conv(net.max_pool(x, 2, stride=1), 1024, 3)
    return stride16, stride32


def _stage(net: Blocks, x: Tensor, filters: int, blocks: int) -> Tensor:
    x = net.conv(x, filters, 3, stride=2)
    for _ in range(blocks):
        squeezed = net.conv(x, filters // 2, 1)
        x = net.add(net.conv(squeezed, filters, 3), x)
    return x
