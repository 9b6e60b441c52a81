- &softmax
  op : softmax
  doc : "`exp(x)` divided by its sum along `axis`."
  args : (Tensor x, int axis=-1)
  expect :
    x : {dtype : floating}
  checks :
    - that : -x.ndim <= axis < x.ndim
      else : axis must be from {-x.ndim} to {x.ndim - 1} for shape {x.shape}, got {axis}
  reference : jax.nn.softmax(widen(x), axis).astype(x.dtype)
  batch : x, out
  batch_when : axis % x.ndim > 0
  kernel :
    cpu :
      - func : halide.softmax.forward
        param : src=x, dst=out, axis=axis % x.ndim, log=False
      - func : onednn.softmax.forward
        param : src=x, dst=out, axis=axis % x.ndim
  backward : softmax_grad
  samples :
    - {x : [3, 4, 37]}
    - {x : [2, 16, 5], axis : 1}

- op : softmax_grad
  kernel :
    cpu :
      - func : halide.softmax.backward
        param : dst=out, diff_dst=out_grad, diff_src=x_grad, axis=axis % x.ndim, log=False

- <<: *softmax
  op : log_softmax
  doc : The logarithm of `softmax`, without its underflow.
  reference : jax.nn.log_softmax(widen(x), axis).astype(x.dtype)
  kernel :
    cpu :
      - func : halide.softmax.forward
        param : src=x, dst=out, axis=axis % x.ndim, log=True
  backward : log_softmax_grad

- op : log_softmax_grad
  kernel :
    cpu :
      - func : halide.softmax.backward
        param : dst=out, diff_dst=out_grad, diff_src=x_grad, axis=axis % x.ndim, log=True

- op : scaled_dot_product_attention
  doc : >
    `softmax(query @ key.T * scale) @ value` for each head, as `jax.nn.dot_product_attention`
    computes it. Tensors are (batch, length, heads, depth), and `key` and `value` may have fewer
    heads. `mask` broadcasts to (batch, heads, queries, keys) and is true where a query may look.
    With `is_causal`, query i looks at keys 0 to i. `scale` defaults to `1 / sqrt(depth)`.
  args : (Tensor query, Tensor key, Tensor value, Tensor mask, float scale=None, bool is_causal=false)
  optional : mask
  rank : 4
  expect :
    query : {dtype : floating}
    key, value : {dtype : query}
    mask : {dtype : bool}
  let :
    scale : reference.attention.checked_scale(query, key, value, mask, scale)
  reference : reference.attention.forward(query, key, value, mask, scale, is_causal)
  batch : query, key, value, mask, out
  batch_when : mask is None or (mask.ndim == 4 and mask.shape[0] == query.shape[0])
  kernel :
    cpu :
      - func : onednn.attention.forward
        param : &attend query, key, value, mask, out, scale, is_causal
    gpu :
      - {func : gpu.attention.forward, param : *attend}
  backward : scaled_dot_product_attention_grad
  samples :
    - {query : [2, 5, 3, 8], key : [2, 19, 3, 8], value : [2, 19, 3, 8],
       mask : {shape : [2, 1, 5, 19], dtype : bool}}
    - {query : [2, 20, 4, 8], key : [2, 20, 2, 8], value : [2, 20, 2, 6], is_causal : true, scale : 0.5}

- op : scaled_dot_product_attention_grad
  output : Tensor(query_grad), Tensor(key_grad), Tensor(value_grad)
  kernel :
    cpu :
      - func : onednn.attention.backward
        param : &attention_gradients
          query, key, value, mask, out_grad, query_grad, key_grad, value_grad, scale, is_causal
    gpu :
      - {func : gpu.attention.backward, param : *attention_gradients}
