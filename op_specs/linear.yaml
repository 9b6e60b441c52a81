- op : matmul
  doc : >
    `fuse_activation(x @ y * scale + bias + residual)`, with NumPy's rules for ranks and batch axes.
    `scale` and `bias` have one value for each column of the result.
  args : (Tensor x, Tensor y, Tensor bias, Tensor residual, Tensor scale, bool transpose_x=false,
          bool transpose_y=false)
  extra_args : str fuse_activation="", float fuse_alpha=None, float fuse_beta=None, str precision="",
               str out_dtype=""
  optional : bias, residual, scale
  post_ops : scale, bias, residual, fuse_activation
  expect :
    x, bias, residual, scale : {dtype : floating}
    y : {dtype : x}
  let :
    shape : reference.linear.product_shape(x.shape, y.shape, transpose_x, transpose_y)
    dtype : reference.dtypes.stored(out_dtype, x.dtype)
  reference : reference.dtypes.accumulate(dtype, reference.linear.matmul, x, y, transpose_x, transpose_y, precision)
  finish : cast(out, dtype)
  batch : x, residual, out
  batch_when : y.ndim == 2 and x.ndim > 1 + transpose_x
  kernel :
    cpu :
      - func : &forward halide.linear.forward, onednn.linear.forward
        param : x, y, out, transpose_x, transpose_y, post_ops
  backward : matmul_grad
  samples :
    - {x : [3, 5, 16], y : [16, 24], bias : [24], scale : [24], residual : [3, 5, 24], fuse_activation : gelu}
    - {x : [2, 7, 5], y : [2, 6, 7], transpose_x : true, transpose_y : true}

- op : matmul_grad
  post_ops : bias, residual
  kernel :
    cpu :
      - func : &backward_x halide.linear.backward_x, onednn.linear.backward_x
        when : x_grad
        param : x_grad, y, out_grad, transpose_x, transpose_y
      - func : &backward_y halide.linear.backward_y, onednn.linear.backward_y
        when : y_grad
        param : x, y_grad, out_grad, transpose_x, transpose_y

- op : fc
  doc : >
    A fully connected layer: `matmul` of the matrix `w` and `input`, whose axes from
    `in_num_col_dims` on are flattened into one.
  args : (Tensor input, Tensor w, Tensor bias, int in_num_col_dims=1)
  extra_args : str fuse_activation="", float fuse_alpha=None, float fuse_beta=None, str precision="",
               str out_dtype=""
  optional : bias
  post_ops : bias, fuse_activation
  expect :
    input, bias : {dtype : floating}
    w : {dtype : input, shape : "(width, w.shape[-1])"}
  checks :
    - that : 0 < in_num_col_dims < input.ndim
      else : in_num_col_dims must be from 1 to {input.ndim - 1} for shape {input.shape}, got {in_num_col_dims}
    - that : w.ndim == 2
      else : w must have rank 2, got shape {w.shape}
  let :
    width : math.prod(input.shape[in_num_col_dims:])
    dtype : reference.dtypes.stored(out_dtype, input.dtype)
  reference : |
    rows = input.reshape(*input.shape[:in_num_col_dims], width)
    reference.dtypes.accumulate(dtype, reference.linear.matmul, rows, w, False, False, precision)
  finish : cast(out, dtype)
  batch : input, out
  kernel :
    cpu :
      - func : *forward
        param : x=input.reshape((-1, width)), y=w, out, transpose_x=False, transpose_y=False, post_ops
  backward : fc_grad
  samples :
    - {input : [5, 4, 3, 2], w : [24, 20], bias : [20], fuse_activation : relu}
    - {input : [2, 3, 8], w : [8, 5], in_num_col_dims : 2}

- op : fc_grad
  post_ops : bias
  kernel :
    cpu :
      - func : *backward_x
        when : input_grad
        param : x_grad=input_grad.reshape((-1, width)), y=w, out_grad, transpose_x=False, transpose_y=False
      - func : *backward_y
        when : w_grad
        param : x=input.reshape((-1, width)), y_grad=w_grad, out_grad, transpose_x=False, transpose_y=False
