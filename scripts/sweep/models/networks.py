"""The models, for inference on one sample."""

import math
from typing import Any

from .layers import Layers, Model


def _unit(n: Layers, x: Any, activation: str, *conv: int) -> Any:
    return n.activate(n.batch_norm(n.conv(x, *conv)), activation)


def _excited(n: Layers, x: Any, hidden: int, activation: str) -> Any:
    squeezed = n.activate(n.conv(n.mean(x), hidden, 1), activation)
    return x * n.activate(n.conv(squeezed, n.channels(x), 1), "sigmoid")


def _attention(n: Layers, x: Any, heads: int) -> Any:
    batch, length, width = map(int, x.shape)
    parts = [n.dense(x, width).reshape(batch, length, heads, -1) for _ in range(3)]
    return n.dense(n.attend(*parts).reshape(batch, length, width), width)


def _mlp(n: Layers, x: Any) -> Any:
    width = int(x.shape[-1])
    return n.dense(n.activate(n.dense(n.layer_norm(x), 4 * width), "gelu"), width)


def _classify(n: Layers, x: Any) -> Any:
    return n.dense(n.tokens(n.mean(x))[:, 0], 1000)


def densenet121(n: Layers, x: Any) -> Any:
    x = n.pool(_unit(n, x, "relu", 64, 7, 2), "max", 3)
    for stage, depth in enumerate((6, 12, 24, 16)):
        for _ in range(depth):
            y = _unit(n, n.activate(n.batch_norm(x), "relu"), "relu", 128, 1)
            x = n.concat([x, n.conv(y, 32, 3)])
        x = n.activate(n.batch_norm(x), "relu")
        if stage < 3:
            x = n.pool(n.conv(x, n.channels(x) // 2, 1), "avg", 2)
    return _classify(n, x)


def efficientnet_b0(n: Layers, x: Any) -> Any:
    x = _unit(n, x, "silu", 32, 3, 2)
    for expansion, width, depth, stride, size in (
        (1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3),
        (6, 112, 3, 1, 5), (6, 192, 4, 2, 5), (6, 320, 1, 1, 3),
    ):  # fmt: skip
        for index in range(depth):
            hidden = expansion * n.channels(x)
            y = _unit(n, x, "silu", hidden, 1) if expansion > 1 else x
            y = _unit(n, y, "silu", hidden, size, 1 if index else stride, hidden)
            y = n.batch_norm(n.conv(_excited(n, y, n.channels(x) // 4, "silu"), width, 1))
            x = x + y if index else y
    return _classify(n, _unit(n, x, "silu", 1280, 1))


def regnet_y_800mf(n: Layers, x: Any) -> Any:
    x = _unit(n, x, "relu", 32, 3, 2)
    for width, depth in ((64, 1), (128, 3), (320, 8), (768, 2)):
        for index in range(depth):
            y = _unit(n, x, "relu", width, 1)
            y = _unit(n, y, "relu", width, 3, 1 if index else 2, width // 16)
            y = n.batch_norm(n.conv(_excited(n, y, n.channels(x) // 4, "relu"), width, 1))
            x = n.activate(y + (x if index else n.batch_norm(n.conv(x, width, 1, 2))), "relu")
    return _classify(n, x)


def convnext_tiny(n: Layers, x: Any) -> Any:
    def normalised(x: Any) -> Any:
        return n.image(n.layer_norm(n.tokens(x)), x)

    for stage, (width, depth) in enumerate(((96, 3), (192, 3), (384, 9), (768, 3))):
        x = n.conv(normalised(x), width, 2, 2) if stage else normalised(n.conv(x, width, 4, 4))
        for _ in range(depth):
            y = _mlp(n, n.tokens(n.conv(x, width, 7, 1, width)))
            x = x + n.image(y * n.vector(width), x)
    return _classify(n, x)


def vit_small(n: Layers, x: Any) -> Any:
    x = n.tokens(n.conv(x, 384, 16, 16))
    for _ in range(12):
        x = x + _attention(n, n.layer_norm(x), heads=6)
        x = x + _mlp(n, x)
    return n.dense(n.layer_norm(x).mean(1), 1000)


def unet_3d(n: Layers, x: Any) -> Any:
    def level(x: Any, width: int) -> Any:
        for _ in range(2):
            x = n.activate(n.group_norm(n.conv(x, width, 3), width), "leaky_relu")
        return x

    skips = []
    for width in (16, 32, 64):
        skips.append(level(x, width))
        x = n.pool(skips[-1], "max", 2)
    x = level(x, 128)
    for width in (64, 32, 16):
        x = level(n.concat([skips.pop(), n.conv_transpose(x, width, 2, 2)]), width)
    return n.conv(x, 3, 1)


def hifi_gan(n: Layers, x: Any) -> Any:
    def block(x: Any, size: int) -> Any:
        for dilation in (1, 3, 5):
            y = n.conv(n.activate(x, "leaky_relu"), n.channels(x), size, dilation=dilation)
            x = x + n.conv(n.activate(y, "leaky_relu"), n.channels(x), size)
        return x

    x = n.conv(x, 512, 7)
    for stride in (8, 8, 2, 2):
        x = n.conv_transpose(n.activate(x, "leaky_relu"), n.channels(x) // 2, 2 * stride, stride)
        x = (block(x, 3) + block(x, 7) + block(x, 11)) / 6
    return n.activate(n.conv(n.activate(x, "leaky_relu"), 1, 7), "tanh")


def diffusion_unet(n: Layers, x: Any) -> Any:
    """DDPM's for CIFAR-10. The embedding of the step is computed from the image's mean."""
    step = n.activate(n.conv(n.activate(n.conv(n.mean(x), 512, 1), "silu"), 512, 1), "silu")

    def conv(x: Any, width: int) -> Any:
        return n.conv(n.activate(n.group_norm(x, 32), "silu"), width, 3)

    def block(x: Any, width: int, attends: bool) -> Any:
        y = conv(conv(x, width) + n.conv(step, width, 1), width)
        x = y + (x if n.channels(x) == width else n.conv(x, width, 1))
        if attends:
            x = x + n.image(_attention(n, n.tokens(n.group_norm(x, 32)), heads=1), x)
        return x / math.sqrt(2)

    levels, skips = list(enumerate((128, 256, 256, 256))), [n.conv(x, 128, 3)]
    for level, width in levels:
        for _ in range(2):
            skips.append(block(skips[-1], width, level == 1))
        if level < 3:
            skips.append(n.conv(skips[-1], width, 3, 2))
    x = block(block(skips[-1], 256, True), 256, False)
    for level, width in reversed(levels):
        for _ in range(3):
            x = block(n.concat([x, skips.pop()]), width, level == 1)
        if level:
            x = n.conv(n.double(x), width, 3)
    return conv(x, 3)


_IMAGE = 1, 3, 224, 224
MODELS = {
    forward.__name__: Model(forward, shape)
    for forward, shape in (
        (densenet121, _IMAGE),
        (efficientnet_b0, _IMAGE),
        (regnet_y_800mf, _IMAGE),
        (convnext_tiny, _IMAGE),
        (vit_small, _IMAGE),
        (unet_3d, (1, 1, 48, 48, 48)),
        (hifi_gan, (1, 80, 16)),
        (diffusion_unet, (1, 3, 32, 32)),
    )
}
