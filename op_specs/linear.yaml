- op : matmul
  doc : >
    `fuse_activation(x @ y * scale + bias + residual)`, with NumPy's rules for ranks and batch axes.
    `scale` and `bias` have one value for each column of the result.
  args : (Tensor x, Tensor y, Tensor bias, Tensor residual, Tensor scale, bool transpose_x=false,
          bool transpose_y=false)
  extra_args : str fuse_activation="", float fuse_alpha=None, float fuse_beta=None, str precision=""
  optional : bias, residual, scale
  post_ops : scale, bias, residual, fuse_activation
  expect :
    x, bias, residual, scale : {dtype : floating}
    y : {dtype : x}
  let :
    shape : reference.linear.product_shape(x.shape, y.shape, transpose_x, transpose_y)
  reference : reference.linear.matmul(x, y, transpose_x, transpose_y, precision)
  batch : x, residual, out
  batch_when : y.ndim == 2 and x.ndim > 1 + transpose_x
  kernel :
    cpu :
      - func : onednn.linear.forward
        param : x, y, out, transpose_x, transpose_y, post_ops
  backward : matmul_grad
  samples :
    - {x : [3, 5, 16], y : [16, 24], bias : [24], scale : [24], residual : [3, 5, 24], fuse_activation : gelu}
    - {x : [2, 7, 5], y : [2, 6, 7], transpose_x : true, transpose_y : true}

- op : matmul_grad
  post_ops : bias, residual
  kernel :
    cpu :
      - func : onednn.linear.backward_x
        when : x_grad
        param : x_grad, y, out_grad, transpose_x, transpose_y
      - func : onednn.linear.backward_y
        when : y_grad
        param : x, y_grad, out_grad, transpose_x, transpose_y
