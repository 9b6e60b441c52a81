# benchdnn also pools through dilated and cropping windows, which `ops.pool2d` cannot spell.
# This op gives such windows to the same kernels.
- op : window_pool
  args : (Tensor x, int[] kernel_size, int[] strides, int[] paddings, int[] dilations,
          str pooling_type, bool exclusive=true)
  data_format_tensors : x
  let :
    window : reference.window.sliding(x.shape[2:], kernel_size, strides, paddings, "EXPLICIT", dilations)
  reference : |
    def taps(image, fill):
        sides = [(low, high, 0) for low, high in zip(window.low, window.high)]
        padded = lax.pad(image, jnp.asarray(fill, x.dtype), [(0, 0, 0)] * 2 + sides)
        for axis, (k, s, d, e) in enumerate(zip(*window[:3], window.extent), 2):
            stop = padded.shape[axis] - e + 1
            parts = [lax.slice_in_dim(padded, i * d, stop + i * d, s, axis) for i in range(k)]
            padded = jnp.stack(parts, -1)
        return padded.reshape(*padded.shape[: x.ndim], -1)

    if pooling_type == "max":
        return taps(x, -jnp.inf).max(-1)
    return taps(x, 0).sum(-1) / taps(jnp.ones_like(x[:1, :1]), not exclusive).sum(-1)
  kernel :
    cpu :
      - func : halide.pool.forward, onednn.pool.forward
        param : src=x, dst=out, window, pooling_type, exclusive
  backward : window_pool_grad

- op : window_pool_grad
  no_need_buffer : x
  kernel :
    cpu :
      - func : halide.pool.backward, onednn.pool.backward
        param : src=x if pooling_type == "max" else None, dst=None, diff_dst=out_grad,
                diff_src=x_grad, window, pooling_type, exclusive
