import numpy as np

from .activation import post_ops, softmax


def matmul(x, y, *, transpose_x=False, transpose_y=False, **fused):
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    y = y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y
    return post_ops(x @ y, axis=-1, **fused)


def fc(input, w, *, in_num_col_dims=1, **fused):
    return matmul(input.reshape(*input.shape[:in_num_col_dims], len(w)), w, **fused)


def attention(query, key, value, mask=True, *, scale=None, is_causal=False):
    (batch, queries, heads, depth), keys = query.shape, key.shape[1]
    mask = np.broadcast_to(mask, (batch, heads, queries, keys))
    if is_causal:
        mask = mask & (np.arange(keys) <= np.arange(queries)[:, None])
    out = np.zeros((batch, queries, heads, value.shape[-1]))
    for sample, head in np.ndindex(batch, heads):
        shared = sample, slice(None), head * key.shape[2] // heads
        scores = query[sample, :, head] @ key[shared].T * (depth**-0.5 if scale is None else scale)
        out[sample, :, head] = softmax(np.where(mask[sample, head], scores, -1e300)) @ value[shared]
    return out


ORACLES = {"matmul": matmul, "fc": fc, "scaled_dot_product_attention": attention}
