# A quantized value q stands for (q - zero_point) * scale.

- op : quantize
  doc : >
    `round(x / scale) + zero_point` as `out_dtype`, which is int8 or uint8. Ties go to even, values
    out of range saturate, and NaN becomes 0. `scale` and `zero_point` have one value, or one for
    each position along `axis`.
  args : (Tensor x, Tensor scale, Tensor zero_point, int axis=1, str out_dtype="int8")
  optional : zero_point
  expect :
    x, scale : {dtype : floating}
    zero_point : {dtype : integer}
  let :
    dtype : reference.quantized.byte_type("out_dtype", out_dtype)
    fits : reference.quantized.check_along(x, axis, scale=scale, zero_point=zero_point)
  reference : reference.quantized.quantize(x, scale, zero_point, axis, dtype)
  samples :
    - {x : [3, 4, 9], scale : &per_channel {shape : [4], between : [0.01, 0.05]}, zero_point : &zeros {shape : [4], dtype : int32, between : [-9, 9]}}
    - {x : [5, 7], scale : &step {shape : [], between : [0.02, 0.03]}, zero_point : &middle {shape : [], dtype : int32, between : [100, 150]},
       out_dtype : uint8}

- op : dequantize
  doc : "`(x - zero_point) * scale` as `out_dtype`: the inverse of `quantize`."
  args : (Tensor x, Tensor scale, Tensor zero_point, int axis=1, str out_dtype="float32")
  optional : zero_point
  expect :
    x, zero_point : {dtype : integer}
    scale : {dtype : floating}
  let :
    fits : reference.quantized.check_along(x, axis, scale=scale, zero_point=zero_point)
  reference : cast(reference.quantized.dequantize(x, scale, zero_point, axis), reference.dtypes.stored(out_dtype, "float32"))
  samples :
    - {x : &bytes {shape : [3, 4, 9], dtype : int8}, scale : *per_channel, zero_point : *zeros}

- op : requantize
  doc : "`dequantize` by `scale` and `zero_point`, then `quantize` by `out_scale` and `out_zero_point`."
  args : (Tensor x, Tensor scale, Tensor out_scale, Tensor zero_point, Tensor out_zero_point, int axis=1,
          str out_dtype="int8")
  optional : zero_point, out_zero_point
  expect :
    x, zero_point, out_zero_point : {dtype : integer}
    scale, out_scale : {dtype : floating}
  let :
    dtype : reference.quantized.byte_type("out_dtype", out_dtype)
    fits : reference.quantized.check_along(x, axis, scale=scale, out_scale=out_scale, zero_point=zero_point,
                                           out_zero_point=out_zero_point)
  reference : |
    real = reference.quantized.dequantize(x, scale, zero_point, axis)
    reference.quantized.quantize(real, out_scale, out_zero_point, axis, dtype)
  samples :
    - {x : *bytes, scale : *per_channel, zero_point : *zeros, out_scale : *step, out_zero_point : *middle, out_dtype : uint8}

- &conv
  op : quantized_conv2d
  doc : >
    `conv2d` of an int8 or uint8 `input` and an int8 `filter`, summed exactly. `filter_scale` and
    `filter_zero_point` have one value, or one for each output channel; the other scales and zero
    points have one. `bias` and `residual` are real values. An integer `out_dtype` is quantized by
    `out_scale` and `out_zero_point`, after the activation.
  args : (Tensor input, Tensor filter, Tensor input_scale, Tensor filter_scale, Tensor bias, Tensor residual,
          Tensor input_zero_point, Tensor filter_zero_point, Tensor out_scale, Tensor out_zero_point,
          int[] strides={1}, int[] paddings={0}, str padding_algorithm="EXPLICIT", int[] dilations={1}, int groups=1)
  extra_args : str filter_format="OIHW", str fuse_activation="", float fuse_alpha=None, float fuse_beta=None,
               str out_dtype="float32"
  optional : bias, residual, input_zero_point, filter_zero_point, out_scale, out_zero_point
  data_format_tensors : input, residual
  post_ops : bias, residual, fuse_activation
  rank : 4
  expect :
    filter : {dtype : int8}
    filter_scale : {dtype : float32}
    bias, residual : {dtype : floating}
    input_scale, out_scale : {dtype : float32, shape : ()}
    input_zero_point, out_zero_point : {dtype : integer, shape : ()}
    filter_zero_point : {dtype : integer}
  let : &conv_let
    axes : reference.conv.filter_axes(filter_format, filter, input.ndim)
    shape : reference.conv.filter_shape(input.shape[1], filter, axes, groups, "I")
    window : reference.window.sliding(input.shape[2:], shape[2:], strides, paddings, padding_algorithm, dilations)
    dtype : reference.quantized.check(("input", "filter"), input, shape[0], filter_scale, filter_zero_point,
                                      out_scale, out_zero_point, out_dtype)
  reference : reference.quantized.conv(input, filter.transpose(axes), input_scale, filter_scale, input_zero_point,
                                       filter_zero_point, window, groups, transposed=False)
  finish : &store reference.quantized.store(out, out_scale, out_zero_point, dtype)
  batch : input, residual, out
  kernel :
    cpu :
      - func : onednn.quantized.convolution
        param : &convolve
          src=input, weights=filter.transpose(axes), dst=out, scales=(input_scale, filter_scale, out_scale),
          zero_points=(input_zero_point, filter_zero_point, out_zero_point), window, groups, post_ops
  samples :
    - {input : {shape : [2, 8, 6, 5], dtype : uint8}, filter : {shape : [4, 4, 3, 3], dtype : int8}, groups : 2,
       input_scale : *step, filter_scale : *per_channel, input_zero_point : *middle, bias : [4], paddings : 1,
       fuse_activation : relu}
    - {input : {shape : [2, 5, 4, 4], dtype : int8}, filter : {shape : [4, 5, 1, 1], dtype : int8}, input_scale : *step,
       filter_scale : *step, residual : [2, 4, 4, 4], out_scale : &coarse {shape : [], between : [0.2, 0.3]},
       out_zero_point : *middle, out_dtype : uint8}
    - {input : {shape : [1, 3, 5, 5], dtype : int8}, filter : {shape : [4, 3, 2, 2], dtype : int8}, input_scale : *step,
       filter_scale : *per_channel, filter_zero_point : *zeros, strides : 2, padding_algorithm : SAME}

- <<: *conv
  op : quantized_conv1d
  rank : 3
  samples :
    - {input : {shape : [2, 6, 11], dtype : int8}, filter : {shape : [4, 6, 3], dtype : int8}, input_scale : *step,
       filter_scale : *per_channel, dilations : 2}

- <<: *conv
  op : quantized_conv3d
  rank : 5
  samples :
    - {input : {shape : [1, 4, 3, 4, 4], dtype : uint8}, filter : {shape : [4, 4, 2, 2, 2], dtype : int8},
       input_scale : *step, filter_scale : *per_channel}

- &transposed
  <<: *conv
  op : quantized_conv2d_transpose
  doc : "`conv2d_transpose` with the types, scales and zero points of `quantized_conv2d`."
  args : (Tensor input, Tensor filter, Tensor input_scale, Tensor filter_scale, Tensor bias, Tensor residual,
          Tensor input_zero_point, Tensor filter_zero_point, Tensor out_scale, Tensor out_zero_point,
          int[] strides={1}, int[] paddings={0}, int[] output_padding={0}, str padding_algorithm="EXPLICIT",
          int groups=1, int[] dilations={1})
  let :
    <<: *conv_let
    shape : reference.conv.filter_shape(input.shape[1], filter, axes, groups, "O")
    window : reference.conv.transposed_window(input.shape[2:], shape[2:], strides, paddings, padding_algorithm,
                                              dilations, output_padding)
    dtype : reference.quantized.check(("input", "filter"), input, shape[1] * groups, filter_scale, filter_zero_point,
                                      out_scale, out_zero_point, out_dtype)
  reference : reference.quantized.conv(input, filter.transpose(axes), input_scale, filter_scale, input_zero_point,
                                       filter_zero_point, window, groups, transposed=True)
  kernel :
    cpu :
      - {func : onednn.quantized.deconvolution, param : *convolve}
  samples :
    - {input : {shape : [2, 8, 3, 4], dtype : uint8}, filter : {shape : [8, 4, 3, 3], dtype : int8}, input_scale : *step,
       filter_scale : *per_channel, input_zero_point : *middle, bias : [4], strides : 2, paddings : 1, fuse_activation : relu}
    - {input : {shape : [1, 6, 3, 3], dtype : int8}, filter : {shape : [6, 2, 2, 2], dtype : int8}, input_scale : *step,
       filter_scale : *per_channel, filter_zero_point : *zeros, groups : 2, strides : 2}

- <<: *transposed
  op : quantized_conv1d_transpose
  rank : 3
  samples :
    - {input : {shape : [2, 8, 5], dtype : int8}, filter : {shape : [8, 4, 4], dtype : int8}, input_scale : *step,
       filter_scale : *per_channel, strides : 2}

- <<: *transposed
  op : quantized_conv3d_transpose
  rank : 5
  samples :
    - {input : {shape : [1, 4, 2, 3, 2], dtype : uint8}, filter : {shape : [4, 4, 2, 2, 2], dtype : int8},
       input_scale : *step, filter_scale : *step, strides : 2}

- op : quantized_matmul
  doc : >
    `matmul` of an int8 or uint8 `x` and an int8 `y`, summed exactly. Scales, zero points and
    post-ops are those of `quantized_conv2d`, with columns for channels.
  args : (Tensor x, Tensor y, Tensor x_scale, Tensor y_scale, Tensor bias, Tensor residual, Tensor x_zero_point,
          Tensor y_zero_point, Tensor out_scale, Tensor out_zero_point, bool transpose_y=false)
  extra_args : str fuse_activation="", float fuse_alpha=None, float fuse_beta=None, str out_dtype="float32"
  optional : bias, residual, x_zero_point, y_zero_point, out_scale, out_zero_point
  post_ops : bias, residual, fuse_activation
  expect :
    y : {dtype : int8}
    y_scale : {dtype : float32}
    bias, residual : {dtype : floating}
    x_scale, out_scale : {dtype : float32, shape : ()}
    x_zero_point, out_zero_point : {dtype : integer, shape : ()}
    y_zero_point : {dtype : integer}
  checks :
    - that : y.ndim > 1
      else : y must have rank 2 or more, got shape {y.shape}
  let :
    shape : reference.linear.product_shape(x.shape, y.shape, False, transpose_y)
    dtype : reference.quantized.check(("x", "y"), x, y.shape[-1 - transpose_y], y_scale, y_zero_point, out_scale,
                                      out_zero_point, out_dtype)
  reference : reference.quantized.matmul(x, y.mT if transpose_y else y, x_scale, y_scale, x_zero_point, y_zero_point)
  finish : *store
  batch : x, residual, out
  batch_when : y.ndim == 2 and x.ndim > 1
  kernel :
    cpu :
      - func : onednn.quantized.matmul
        param : x, y, out, scales=(x_scale, y_scale, out_scale), zero_points=(x_zero_point, y_zero_point, out_zero_point),
                transpose_y, post_ops
  samples :
    - {x : {shape : [3, 5, 21], dtype : uint8}, y : {shape : [21, 4], dtype : int8}, x_scale : *step, y_scale : *per_channel,
       x_zero_point : *middle, bias : [4], fuse_activation : gelu}
    - {x : {shape : [2, 5, 8], dtype : int8}, y : {shape : [2, 4, 8], dtype : int8}, x_scale : *step, y_scale : *step,
       transpose_y : true, out_scale : *coarse, out_dtype : int8}
    - {x : {shape : [5, 8], dtype : int8}, y : {shape : [8, 4], dtype : int8}, x_scale : *step, y_scale : *step,
       y_zero_point : *zeros}
