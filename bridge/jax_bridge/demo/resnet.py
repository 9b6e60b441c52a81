"""ResNet-18 and ResNet-50, with the structure and parameter names of timm's checkpoints."""

from collections.abc import Callable, Sequence
from functools import partial

from jax_bridge.demo.layers import BatchNorm, Conv, Layers, Network, Tensor

Branch = Callable[[str, int, int], list[Conv]]
"""The convolutions of a residual block, given its name, width and stride."""


def _basic(block: str, width: int, stride: int) -> list[Conv]:
    return [Conv(f"{block}.conv1", width, 3, stride), Conv(f"{block}.conv2", width, 3)]


def _bottleneck(block: str, width: int, stride: int) -> list[Conv]:
    return [
        Conv(f"{block}.conv1", width, 1),
        Conv(f"{block}.conv2", width, 3, stride),
        Conv(f"{block}.conv3", 4 * width, 1),
    ]


def _resnet(branch: Branch, depths: Sequence[int], layers: Layers[Tensor], x: Tensor) -> Tensor:
    channels = 64
    x = layers.unit(x, Conv("conv1", channels, 7, stride=2), BatchNorm("bn1"), "relu")
    x = layers.max_pool(x, size=3, stride=2, padding=1)
    for stage, depth in enumerate(depths):
        for index in range(depth):
            block = f"layer{stage + 1}.{index}"
            stride = 2 if stage > 0 and index == 0 else 1
            convs = branch(block, 64 * 2**stage, stride)
            shortcut = x
            if convs[-1].channels != channels:
                channels = convs[-1].channels
                projection = Conv(f"{block}.downsample.0", channels, 1, stride)
                shortcut = layers.unit(x, projection, BatchNorm(f"{block}.downsample.1"))
            for number, conv in enumerate(convs, 1):
                residual = shortcut if number == len(convs) else None
                x = layers.unit(x, conv, BatchNorm(f"{block}.bn{number}"), "relu", residual)
    return layers.dense(layers.global_average_pool(x), "fc", 1000)


RESNET18 = Network("resnet18", partial(_resnet, _basic, (2, 2, 2, 2)), image_size=224)
RESNET50 = Network("resnet50", partial(_resnet, _bottleneck, (3, 4, 6, 3)), image_size=224)
