"""The measure of error that the precision contract uses."""

from typing import Any

import numpy as np


def distance(got: Any, want: Any) -> float:
    """The relative L2 error, or infinity if shapes, NaNs or infinities disagree."""
    got, want = np.asarray(got), np.asarray(want, float)
    if got.shape != want.shape:
        return np.inf
    if not (finite := np.isfinite(want)).all():
        if not np.array_equal(got[~finite].astype(float), want[~finite], equal_nan=True):
            return np.inf
        got, want = got[finite], want[finite]
    error = np.linalg.norm(got - want) / max(np.linalg.norm(want), np.finfo(np.float32).tiny)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))
