"""PyTorch, with channels last in memory wherever it offers that."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .layers import EPSILON, Layers, Model, padding

_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).clone(memory_format=_FORMATS.get(array.ndim))


class TorchModel(torch.nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model, drawn = model, list[Tensor]()
        model.forward(TorchLayers(drawn), tensor(model.input()))
        self.weights = torch.nn.ParameterList(drawn)
        self.requires_grad_(False).eval()

    def forward(self, x: Tensor) -> Tensor:
        return self._model.forward(TorchLayers(list(self.weights)), x)


class TorchLayers(Layers):
    channel_axis = 1

    def adopt(self, weight: np.ndarray) -> Tensor:
        return tensor(weight)

    def conv(
        self, x: Tensor, out: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1
    ) -> Tensor:
        filter = self.matrix(out, self.channels(x) // groups, *[size] * (x.ndim - 2))
        conv = getattr(functional, f"conv{x.ndim - 2}d")
        return conv(x, filter, self.vector(out), stride, padding(size, dilation), dilation, groups)

    def conv_transpose(self, x: Tensor, out: int, size: int, stride: int) -> Tensor:
        rank, inputs = x.ndim - 2, self.channels(x)
        filter = self.matrix(inputs, out, *[size] * rank, fan_in=inputs * (size / stride) ** rank)
        conv = getattr(functional, f"conv_transpose{rank}d")
        return conv(x, filter, self.vector(out), stride, (size - stride) // 2)

    def dense(self, x: Tensor, out: int) -> Tensor:
        return functional.linear(x, self.matrix(out, int(x.shape[-1])), self.vector(out))

    def batch_norm(self, x: Tensor) -> Tensor:
        affine, (variance, mean) = self.affine(self.channels(x)), self.affine(self.channels(x))
        return functional.batch_norm(x, mean, variance, *affine, eps=EPSILON)

    def group_norm(self, x: Tensor, groups: int) -> Tensor:
        return functional.group_norm(x, groups, *self.affine(self.channels(x)), eps=EPSILON)

    def layer_norm(self, x: Tensor) -> Tensor:
        width = int(x.shape[-1])
        return functional.layer_norm(x, [width], *self.affine(width), eps=EPSILON)

    def activate(self, x: Tensor, name: str) -> Tensor:
        return getattr(functional, name)(x)

    def pool(self, x: Tensor, kind: str, size: int) -> Tensor:
        return getattr(functional, f"{kind}_pool{x.ndim - 2}d")(x, size, 2, padding(size))

    def mean(self, x: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(x, 1)

    def double(self, x: Tensor) -> Tensor:
        return functional.interpolate(x, scale_factor=2)

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(parts), 1)

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        heads = (each.transpose(1, 2) for each in (query, key, value))
        return functional.scaled_dot_product_attention(*heads).transpose(1, 2)

    def tokens(self, x: Tensor) -> Tensor:
        return x.flatten(2).transpose(1, 2)

    def image(self, tokens: Tensor, like: Tensor) -> Tensor:
        return tokens.reshape(1, *map(int, like.shape[2:]), -1).permute(0, 3, 1, 2)
