"""The backbone of dog-qiuqiu's Yolo-Fastest 1.1 XL: inverted residuals, as in MobileNetV2."""

from nets.blocks import Blocks, Tensor


def fastest_xl(net: Blocks) -> tuple[Tensor, ...]:
    """Features at strides 16 and 32."""
    x = net.conv(net.images, 16, 3, stride=2)
    x = _stage(net, x, 8, expanded=(16, 16), blocks=1, stride=1)
    x = _stage(net, x, 16, expanded=(48, 64), blocks=2, stride=2)
    x = _stage(net, x, 16, expanded=(64, 96), blocks=2, stride=2)
    x = _stage(net, x, 32, expanded=(96, 192), blocks=4, stride=1)
    stride16 = _stage(net, x, 48, expanded=(192, 272), blocks=4, stride=2)
    stride32 = _stage(net, stride16, 96, expanded=(272, 448), blocks=5, stride=2)
    return stride16, stride32


def _stage(
    net: Blocks, x: Tensor, filters: int, expanded: tuple[int, int], blocks: int, stride: int
) -> Tensor:
    """`expanded` is the inner width of the first bottleneck, and of the residual ones after it."""
    x = net.separable(net.conv(x, expanded[0], 1), filters, 3, stride)
    for _ in range(blocks):
        x = net.add(net.separable(net.conv(x, expanded[1], 1), filters, 3), x)
    return x
