"""CSPDarknet, YOLOX's backbone: Darknet53 with half of each stage's channels led around it."""

from nets.blocks import Blocks, Tensor


def csp_darknet(net: Blocks, depth: int) -> tuple[Tensor, ...]:
    """Features at strides 8, 16 and 32. `depth` is the number of blocks in the shortest stage."""
    # The same as YOLOX's "Focus" layer, which is space-to-depth and then a 3×3 convolution.
    stride2 = net.conv(net.images, 64, 6, stride=2)
    stride4 = csp_stage(net, net.conv(stride2, 128, 3, stride=2), 128, depth, residual=True)
    stride8 = csp_stage(net, net.conv(stride4, 256, 3, stride=2), 256, 3 * depth, residual=True)
    stride16 = csp_stage(net, net.conv(stride8, 512, 3, stride=2), 512, 3 * depth, residual=True)
    x = pyramid_pooling(net, net.conv(stride16, 1024, 3, stride=2), 512, 1024)
    stride32 = csp_stage(net, x, 1024, depth)
    return stride8, stride16, stride32


def csp_stage(net: Blocks, x: Tensor, filters: int, blocks: int, residual: bool = False) -> Tensor:
    """A cross-stage partial stage: half the channels go through the blocks, and half skip them."""
    half = filters // 2
    deep = net.conv(x, half, 1)
    for _ in range(blocks):
        block = net.conv(net.conv(deep, half, 1), half, 3)
        deep = net.add(block, deep) if residual else block
    shallow = net.conv(x, half, 1)
    return net.conv(net.concatenate(deep, shallow), filters, 1)


def pyramid_pooling(net: Blocks, x: Tensor, inner_filters: int, filters: int) -> Tensor:
    """Spatial pyramid pooling: a map beside its maxima over windows of three sizes."""
    x = net.conv(x, inner_filters, 1)
    pools = [net.max_pool(x, size, stride=1) for size in (5, 9, 13)]
    return net.conv(net.concatenate(x, *pools), filters, 1)
