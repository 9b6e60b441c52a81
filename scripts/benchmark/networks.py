"""The networks of the comparison: the demo's ResNets, MobileNetV2 and a U-Net."""

from jax_bridge.demo.layers import BatchNorm, Conv, GroupNorm, Layers, Network, Tensor
from jax_bridge.demo.resnet import RESNET18, RESNET50

# Expansion, channels, blocks, stride of the first block.
_MOBILENET_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
_UNET_LEVELS = (64, 128, 256, 512)


def _mobilenet_v2(layers: Layers[Tensor], x: Tensor) -> Tensor:
    def clipped(x: Tensor, conv: Conv) -> Tensor:
        return layers.unit(x, conv, BatchNorm(f"{conv.name}_bn"), "relu6")

    channels = 32
    x = clipped(x, Conv("stem", channels, 3, stride=2))
    for stage, (expansion, width, depth, first_stride) in enumerate(_MOBILENET_STAGES):
        for index in range(depth):
            block = f"blocks.{stage}.{index}"
            hidden = expansion * channels
            stride, residual = (first_stride, None) if index == 0 else (1, x)
            if expansion > 1:
                x = clipped(x, Conv(f"{block}.expand", hidden, 1))
            x = clipped(x, Conv(f"{block}.depthwise", hidden, 3, stride, groups=hidden))
            project = Conv(f"{block}.project", width, 1)
            x = layers.unit(x, project, BatchNorm(f"{project.name}_bn"), residual=residual)
            channels = width
    x = clipped(x, Conv("head", 1280, 1))
    return layers.dense(layers.global_average_pool(x), "classifier", 1000)


def _unet(layers: Layers[Tensor], x: Tensor) -> Tensor:
    def level(x: Tensor, name: str, channels: int) -> Tensor:
        for number in (1, 2):
            conv = Conv(f"{name}.conv{number}", channels, 3)
            x = layers.unit(x, conv, GroupNorm(f"{name}.norm{number}", groups=8), "silu")
        return x

    *upper, bottom = _UNET_LEVELS
    skips = []
    for channels in upper:
        skips.append(level(x, f"down{channels}", channels))
        x = layers.max_pool(skips[-1], size=2, stride=2, padding=0)
    x = level(x, "bottom", bottom)
    for channels in reversed(upper):
        x = layers.conv_transpose(x, f"up{channels}.enlarge", channels, stride=2)
        x = level(layers.concat(skips.pop(), x), f"up{channels}", channels)
    return layers.unit(x, Conv("head", 3, 1, bias=True))


MOBILENET_V2 = Network("mobilenetv2", _mobilenet_v2, image_size=224)
UNET = Network("unet", _unet, image_size=64)

NETWORKS = {network.name: network for network in (RESNET18, RESNET50, MOBILENET_V2, UNET)}
