"""Code in oneDNN 3.13 that gives wrong results or strays from its buffers.

`tests/onednn_trials.py` looks for such code, and has a case for each rule here.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

#: The convolutions that oneDNN had before those built on its matrix product.
_OLD = "jit:avx512_core"


def find(name: str, code: str, values: Mapping[str, Any], settings: Collection[Any]) -> str | None:
    """What is wrong with running a primitive on the implementation called `code`, if anything."""
    if name.endswith("convolution_backward_weights"):
        return _in_filter_gradient(code, values)
    if name == "convolution_backward_data" and code == _OLD and values["diff_src"].shape[1] % 16:
        return "reads past a result whose channels do not fill vectors"
    if name.endswith("convolution_forward"):
        unsaid = {"dilates": [0] * len(values["strides"]), "padding_r": values["padding_l"]}
        given = {key: value for key, value in values.items() if value is not None}
        return _in_convolution(code, unsaid | given, settings, name.startswith("de"))
    return None


def _in_filter_gradient(code: str, values: Mapping[str, Any]) -> str | None:
    if "jit_bf16:" in code:
        return "multiplies scratch that it has not written by zero, which can give NaN"
    if "_1x1:" in code and max(values["strides"]) > 1 and values["src"].shape[1] % 16:
        return "overruns its copy of a strided source whose channels do not fill vectors"
    is_volume = values["src"].ndim == 5
    if code == _OLD and is_volume and min(values["strides"][0], values["padding_l"][0]) > 1:
        return "loses its place in a depth that is both strided and padded"
    return None


def _in_convolution(
    code: str, values: Mapping[str, Any], settings: Collection[Any], is_transposed: bool
) -> str | None:
    src, weights, dst = values["src"], values["weights"], values["dst"]
    # oneDNN corrects the sums of signed or offset bytes from a table.
    is_corrected = src.dtype == "int8" or ("zero_points", "src", 0) in settings
    is_gemm = "brg_conv_fwd" in code
    if (is_transposed or (is_gemm and is_corrected)) and _has_empty_sums(values, is_transposed):
        return "mishandles results that no source value reaches"
    if is_gemm and is_corrected and (weights.ndim > src.ndim or any(values["dilates"])):
        return "mixes up the corrections of groups and of dilated windows"
    if is_gemm and src.itemsize < 4 and weights.shape[1 - src.ndim] == 1:
        return "misreads a single narrow channel, in short blocks and in volumes of depth 1"
    if is_gemm and dst.itemsize < 4 and 0 < values["padding_l"][-1] == -values["padding_r"][-1]:
        return "adds into a narrow result when the padding equals the unread end of a row"
    is_ragged = dst.shape[-1] % values["strides"][-1]
    if "brgconv_strided" in code and is_ragged and (is_corrected or "add" in settings):
        return "overruns its corrections and addends when the stride does not divide the width"
    return None


def _has_empty_sums(values: Mapping[str, Any], is_transposed: bool) -> bool:
    """Whether some result is reached only by padding, or by the gaps between strided values."""
    sides = values["src"].shape[2:], values["dst"].shape[2:]
    size = values["weights"].shape[-len(sides[0]) :]
    geometry = (values[key] for key in ("strides", "dilates", "padding_l"))
    for inputs, outputs, taps, stride, gap, low in zip(*sides, size, *geometry, strict=True):
        starts = np.arange(inputs if is_transposed else outputs) * stride - low
        under = np.add.outer(starts, np.arange(taps) * (gap + 1))
        if is_transposed:
            is_reached = np.isin(np.arange(outputs), under)
        else:
            is_reached = ((under >= 0) & (under < inputs)).any(1)
        if not is_reached.all():
            return True
    return False
