- &conv
  op : conv2d
  doc : >
    Convolution: `fuse_activation(conv(input, filter) * scale + bias + residual)`. `paddings` has
    one value for all sides, one for each axis, or low and high for each axis, and may be negative.
    `filter_format` is OIHW, HWIO or any other order of those letters. `precision="highest"` rules
    out Winograd's algorithm. `out_dtype` defaults to the input's.
  args : (Tensor input, Tensor filter, Tensor bias, Tensor residual, Tensor scale, int[] strides={1},
          int[] paddings={0}, str padding_algorithm="EXPLICIT", int[] dilations={1}, int groups=1)
  extra_args : &conv_extras
    str filter_format="OIHW", str fuse_activation="", float fuse_alpha=None, float fuse_beta=None,
    str precision="", str out_dtype=""
  optional : bias, residual, scale
  data_format_tensors : input, residual
  post_ops : scale, bias, residual, fuse_activation
  rank : 4
  expect :
    input, bias, residual, scale : {dtype : floating}
    filter : {dtype : input}
  let : &conv_let
    axes : reference.conv.filter_axes(filter_format, filter, input.ndim)
    group_count : groups
    size : reference.conv.filter_shape(input.shape[1], filter, axes, group_count, "I")[2:]
    window : reference.window.sliding(input.shape[2:], size, strides, paddings, padding_algorithm, dilations)
    exact : reference.conv.is_exact(precision)
    dtype : reference.dtypes.stored(out_dtype, input.dtype)
  reference : reference.dtypes.accumulate(
      dtype, reference.conv.forward, input, filter.transpose(axes), window, group_count, precision)
  finish : cast(out, dtype)
  batch : input, residual, out
  kernel :
    cpu :
      - func : &forward
          halide.by_tap.forward, halide.winograd.forward, halide.depthwise.forward, halide.direct.forward,
          onednn.conv.forward
        param : &convolve
          src=input, weights=filter.transpose(axes), dst=out, window, groups=group_count, exact, post_ops
      - {func : halide.depthwise.forward, layout : NCHW, param : *convolve}
  backward : conv2d_grad
  samples :
    - {input : [2, 6, 7, 8], filter : [4, 3, 3, 2], bias : [4], scale : [4], residual : [2, 4, 4, 8],
       groups : 2, strides : [2, 1], dilations : [1, 2], paddings : [1, 1, 2, 0], fuse_activation : relu}
    - {input : [2, 32, 9, 9], filter : [3, 3, 32, 16], bias : [16], filter_format : HWIO,
       padding_algorithm : SAME, fuse_activation : swish}
    - {input : [2, 48, 6, 7], filter : [3, 48, 3, 3], bias : [3], paddings : 1, fuse_activation : tanh}

- &conv_grad
  op : conv2d_grad
  post_ops : bias, residual
  no_need_buffer : input, filter
  kernel :
    cpu :
      - func : &backward_data
          halide.by_tap.backward_data, halide.winograd.backward_data, halide.depthwise.backward_data,
          halide.direct.backward_data, onednn.conv.backward_data, halide.by_group.backward_data
        when : input_grad
        param : &to_input
          diff_src=input_grad, weights=filter.transpose(axes), diff_dst=out_grad, window, groups=group_count,
          exact, post_ops=PostOps()
      - func : &backward_weights
          halide.winograd.backward_weights, halide.depthwise.backward_weights, halide.direct.backward_weights,
          onednn.conv.backward_weights, halide.by_group.backward_weights
        when : filter_grad
        param : &to_filter
          src=input, diff_weights=filter_grad.transpose(axes), diff_dst=out_grad, window, groups=group_count, exact
      - &bias_grad
        func : halide.norm.channel_sums
        when : bias_grad
        param : x=out_grad, y=None, out=bias_grad
      - {func : halide.depthwise.backward_data, layout : NCHW, when : input_grad, param : *to_input}
      - {func : halide.depthwise.backward_weights, layout : NCHW, when : filter_grad, param : *to_filter}
      - {<<: *bias_grad, layout : NCHW}

- <<: *conv
  op : conv1d
  rank : 3
  backward : conv1d_grad
  samples :
    - {input : [2, 4, 19], filter : [6, 4, 5], bias : [6], strides : 2, paddings : [1, 3], fuse_activation : leaky_relu}
- {<<: *conv_grad, op : conv1d_grad}

- <<: *conv
  op : conv3d
  rank : 5
  backward : conv3d_grad
  samples :
    - {input : [2, 3, 4, 5, 6], filter : [4, 3, 2, 3, 3], bias : [4], strides : [1, 2, 1], paddings : 1}
- {<<: *conv_grad, op : conv3d_grad}

- <<: *conv
  op : depthwise_conv2d
  doc : "`conv2d` with one group for each input channel, unless `groups` says otherwise."
  args : (Tensor input, Tensor filter, Tensor bias, Tensor residual, Tensor scale, int[] strides={1},
          int[] paddings={0}, str padding_algorithm="EXPLICIT", int[] dilations={1}, int groups=None)
  let :
    <<: *conv_let
    group_count : input.shape[1] if groups is None else groups
  backward : depthwise_conv2d_grad
  samples :
    - {input : [2, 12, 7, 6], filter : [12, 1, 3, 3], bias : [12], paddings : 1, fuse_activation : relu6}
- {<<: *conv_grad, op : depthwise_conv2d_grad}

- &transposed
  op : conv2d_transpose
  doc : >
    Transposed convolution, the gradient of a convolution to its input, followed by the same
    post-ops. `filter` is that convolution's own: its O axis has the channels of `x`, and its I axis
    the output channels of one group. `output_padding` adds to the high end of each axis, and SAME
    padding multiplies each size by its stride.
  args : (Tensor x, Tensor filter, Tensor bias, Tensor residual, Tensor scale, int[] strides={1},
          int[] paddings={0}, int[] output_padding={0}, str padding_algorithm="EXPLICIT", int groups=1,
          int[] dilations={1})
  extra_args : *conv_extras
  optional : bias, residual, scale
  data_format_tensors : x, residual
  post_ops : scale, bias, residual, fuse_activation
  rank : 4
  expect :
    x, bias, residual, scale : {dtype : floating}
    filter : {dtype : x}
  let :
    axes : reference.conv.filter_axes(filter_format, filter, x.ndim)
    size : reference.conv.filter_shape(x.shape[1], filter, axes, groups, "O")[2:]
    window : reference.conv.transposed_window(x.shape[2:], size, strides, paddings, padding_algorithm,
                                              dilations, output_padding)
    exact : reference.conv.is_exact(precision)
    dtype : reference.dtypes.stored(out_dtype, x.dtype)
  reference : reference.dtypes.accumulate(
      dtype, reference.conv.transposed, x, filter.transpose(axes), window, groups, precision)
  finish : cast(out, dtype)
  batch : x, residual, out
  kernel :
    cpu :
      - func : *backward_data
        param : diff_src=out, weights=filter.transpose(axes), diff_dst=x, window, groups, exact, post_ops
  backward : conv2d_transpose_grad
  samples :
    - {x : [2, 4, 4, 5], filter : [4, 3, 3, 2], bias : [6], scale : [6], residual : [2, 6, 8, 6], groups : 2,
       strides : [2, 1], dilations : [1, 2], paddings : [1, 1, 1, 0], output_padding : [1, 0], fuse_activation : relu}
    - {x : [2, 16, 3, 3], filter : [2, 2, 8, 16], bias : [8], filter_format : HWIO, strides : 2, padding_algorithm : SAME}

- &transposed_grad
  op : conv2d_transpose_grad
  post_ops : bias, residual
  no_need_buffer : x, filter
  kernel :
    cpu :
      - func : *forward
        when : x_grad
        param : src=out_grad, weights=filter.transpose(axes), dst=x_grad, window, groups, exact,
                post_ops=PostOps()
      - func : *backward_weights
        when : filter_grad
        param : src=out_grad, diff_weights=filter_grad.transpose(axes), diff_dst=x, window, groups, exact
      - *bias_grad

- <<: *transposed
  op : conv1d_transpose
  rank : 3
  backward : conv1d_transpose_grad
  samples :
    - {x : [2, 6, 7], filter : [6, 4, 8], bias : [4], strides : 4, paddings : 2, fuse_activation : tanh}
- {<<: *transposed_grad, op : conv1d_transpose_grad}

- <<: *transposed
  op : conv3d_transpose
  rank : 5
  backward : conv3d_transpose_grad
  samples :
    - {x : [2, 4, 3, 2, 3], filter : [4, 2, 2, 3, 2], bias : [4], groups : 2, strides : 2, dilations : [1, 1, 2]}
    - {x : [1, 16, 3, 4, 4], filter : [16, 16, 3, 3, 3], bias : [16], strides : 2, paddings : 1}
- {<<: *transposed_grad, op : conv3d_transpose_grad}

- op : inverted_residual
  doc : >
    MobileNet's block: three convolutions whose wide tensors stay in cache. The first, by
    `expand_filter`, and the second, which is depthwise, each apply their own scale and bias and
    then clip to `min` and `max`. The third is 1x1, and takes the post-ops of `conv2d`. `accelerate`
    and `freeze` find this block themselves. Here its gradients run on XLA, so train through those.
  args : (Tensor input, Tensor expand_filter, Tensor depthwise_filter, Tensor filter, Tensor expand_bias,
          Tensor depthwise_bias, Tensor bias, Tensor residual, Tensor expand_scale, Tensor depthwise_scale,
          Tensor scale, int[] expand_strides={1}, int[] expand_paddings={0}, int[] strides={1},
          int[] paddings={0}, int[] dilations={1}, float min=0.0, float max=6.0)
  extra_args :
    str filter_format="OIHW", str fuse_activation="", float fuse_alpha=None, float fuse_beta=None,
    str precision=""
  optional : expand_bias, depthwise_bias, bias, residual, expand_scale, depthwise_scale, scale
  data_format_tensors : input, residual
  post_ops : scale, bias, residual, fuse_activation
  rank : 4
  expect :
    input, bias, residual, scale : {dtype : floating}
    expand_filter, depthwise_filter, filter : {dtype : input}
    expand_bias, depthwise_bias, expand_scale, depthwise_scale : {dtype : floating, shape : "(channels,)"}
  checks :
    - that : min <= max
      else : max must be at least min, {min}, got {max}
  let :
    axes : reference.conv.filter_axes(filter_format, filter, input.ndim)
    windows : reference.inverted_residual.windows(input, expand_filter, depthwise_filter, filter, axes,
        expand_strides, expand_paddings, strides, paddings, dilations)
    channels : expand_filter.shape[axes[0]]
  reference : reference.inverted_residual.forward(
      input, [each.transpose(axes) for each in (expand_filter, depthwise_filter, filter)], windows,
      (expand_scale, depthwise_scale), (expand_bias, depthwise_bias), min, max, precision)
  finish : cast(out, input.dtype)
  batch : input, residual, out
  kernel :
    cpu :
      - func : halide.inverted_residual.forward
        param : src=input, dst=out, windows, limits=(min, max), post_ops,
                weights=[each.transpose(axes) for each in (expand_filter, depthwise_filter, filter)],
                inner_post_ops=(PostOps(expand_scale, expand_bias), PostOps(depthwise_scale, depthwise_bias))
  samples :
    - {input : [2, 16, 9, 8], expand_filter : [32, 16, 1, 1], depthwise_filter : [32, 1, 3, 3], filter : [16, 32, 1, 1],
       expand_bias : [32], depthwise_bias : [32], bias : [16], residual : [2, 16, 9, 8], paddings : 1}
    - {input : [2, 3, 20, 19], expand_filter : [3, 3, 3, 24], depthwise_filter : [5, 5, 1, 24], filter : [1, 1, 24, 17],
       expand_scale : [24], depthwise_scale : [24], scale : [17], filter_format : HWIO, expand_strides : 2,
       expand_paddings : 1, strides : [2, 1], paddings : [1, 2, 2, 2], min : -1, max : 2, fuse_activation : relu}
