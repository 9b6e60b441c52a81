import numpy as np


def steps(x, out_h, out_w, scale, align_corners):
    """For each axis: its number, its new pixels' numbers, and their spacing."""
    for axis, size, factor in zip((2, 3), (out_h, out_w), scale or (None, None), strict=True):
        old = x.shape[axis]
        new = size or int(old * factor)
        step = (old - 1) / max(new - 1, 1) if align_corners else 1 / (factor or new / old)
        yield axis, np.arange(new), step


def bilinear(x, *, out_h=None, out_w=None, scale=(), align_corners=True, align_mode=1):
    shift = 0.5 if not align_corners and align_mode == 0 else 0
    for axis, new, step in steps(x, out_h, out_w, scale, align_corners):
        old, at = np.arange(x.shape[axis]), (new + shift) * step - shift
        weights = np.stack([np.interp(at, old, pixel) for pixel in np.eye(len(old))])
        x = np.moveaxis(np.tensordot(x, weights, (axis, 0)), -1, axis)
    return x


def nearest(x, *, out_h=None, out_w=None, scale=(), align_corners=True):
    for axis, new, step in steps(x, out_h, out_w, scale, align_corners):
        x = x.take((new * step + 0.5 * align_corners + 1e-9).astype(int), axis)
    return x


ORACLES = {"bilinear_interp": bilinear, "nearest_interp": nearest}
