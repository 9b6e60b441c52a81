- op : affine
  doc : >
    `fuse_activation(x * scale + bias + residual)` in one pass. `scale` and `bias` have one value for
    each position of the last axis.
  args : (Tensor x, Tensor scale, Tensor bias, Tensor residual)
  extra_args : str fuse_activation="", float fuse_alpha=None, float fuse_beta=None
  optional : scale, bias, residual
  post_ops : scale, bias, residual, fuse_activation
  expect :
    x, scale, bias, residual : {dtype : floating}
  checks :
    - that : x.ndim > 0
      else : x must have an axis, got shape {x.shape}
  reference : widen(x)
  finish : cast(out, x.dtype)
  batch : x, residual, out
  batch_when : x.ndim > 1
  kernel :
    cpu :
      - func : halide.pointwise.forward
        param : src=x, dst=out, post_ops
  samples :
    - {x : [3, 4, 19], scale : [19], bias : [19], residual : [3, 4, 19], fuse_activation : swish}
    - {x : [70], bias : [70], fuse_activation : relu}

# XLA fuses the rest into their neighbours, which a kernel would prevent.

- &binary
  op : add
  doc : "`fuse_activation(x + y)`, with NumPy's broadcasting."
  args : (Tensor x, Tensor y)
  extra_args : str fuse_activation="", float fuse_alpha=None, float fuse_beta=None
  post_ops : fuse_activation
  expect :
    x : {dtype : floating}
    y : {dtype : x}
  checks :
    - that : all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1]))
      else : y must broadcast with shape {x.shape}, got {y.shape}
  reference : widen(x) + widen(y)
  finish : cast(out, x.dtype)
  samples :
    - {x : [3, 4, 5], y : {shape : [4, 1], between : [0.5, 2]}, fuse_activation : relu}

- <<: *binary
  op : subtract
  doc : "`fuse_activation(x - y)`, with NumPy's broadcasting."
  reference : widen(x) - widen(y)

- <<: *binary
  op : multiply
  doc : "`fuse_activation(x * y)`, with NumPy's broadcasting."
  reference : widen(x) * widen(y)

- <<: *binary
  op : divide
  doc : "`fuse_activation(x / y)`, with NumPy's broadcasting."
  reference : widen(x) / widen(y)

- &reduction
  op : sum
  doc : The sum over `axis`, or over all axes if it is empty.
  args : (Tensor x, int[] axis={}, bool keepdim=false)
  checks :
    - that : all(-x.ndim <= each < x.ndim for each in axis) and len({each % x.ndim for each in axis}) == len(axis)
      else : axis must name different axes of shape {x.shape}, got {axis}
  reference : jnp.sum(x, axis or None, keepdims=keepdim)
  samples :
    - {x : [3, 4, 5], axis : [0, -1], keepdim : true}
    - {x : [3, 7]}

- <<: *reduction
  op : mean
  doc : The mean over `axis`, or over all axes if it is empty.
  reference : jnp.mean(x, axis or None, keepdims=keepdim)

- <<: *reduction
  op : max
  doc : The maximum over `axis`, or over all axes if it is empty. NaN wins.
  reference : jnp.max(x, axis or None, keepdims=keepdim)

- <<: *reduction
  op : min
  doc : The minimum over `axis`, or over all axes if it is empty. NaN wins.
  reference : jnp.min(x, axis or None, keepdims=keepdim)
