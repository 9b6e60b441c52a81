- op : softmax
  doc : "`exp(x)` divided by its sum along `axis`."
  args : (Tensor x, int axis=-1)
  expect :
    x : {dtype : floating}
  checks :
    - that : -x.ndim <= axis < x.ndim
      else : axis must be from {-x.ndim} to {x.ndim - 1} for shape {x.shape}, got {axis}
  reference : jax.nn.softmax(x, axis)
  batch : x, out
  batch_when : axis % x.ndim > 0
  kernel :
    cpu :
      - func : onednn.softmax.forward
        param : src=x, dst=out, axis=axis % x.ndim
  backward : softmax_grad
  samples :
    - {x : [3, 4, 37]}
    - {x : [2, 16, 5], axis : 1}

- op : softmax_grad
  kernel :
    cpu :
      - func : onednn.softmax_backward
        param : alg_kind="softmax_accurate", diff_src=x_grad, diff_dst=out_grad, dst=out, softmax_axis=axis % x.ndim
