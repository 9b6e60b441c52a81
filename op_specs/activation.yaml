# An op of one tensor whose reference is elementwise can be any op's `fuse_activation`, and
# `accelerate` recognises it in a model. With `eltwise`, kernels apply it in the same pass.

- &activation
  op : relu
  doc : "`max(x, 0)`. NaN stays NaN, and the slope at 0 is 0."
  args : (Tensor x)
  expect :
    x : {dtype : floating}
  reference : jax.nn.relu
  eltwise : {algorithm : relu}
  kernel :
    cpu :
      - func : onednn.fused.activate
        param : src=x, dst=out, activation=eltwise
  samples :
    - {x : {shape : [3, 4, 19], between : [-8, 8]}}

- <<: *activation
  op : relu6
  doc : "`min(max(x, 0), 6)`, with slope 0 at both ends."
  reference : jax.nn.relu6
  eltwise : {algorithm : clip, alpha : 0, beta : 6}

- <<: *activation
  op : leaky_relu
  doc : "`x` from zero up, and `negative_slope * x` below."
  args : (Tensor x, float negative_slope=0.02)
  reference : jax.nn.leaky_relu
  eltwise : {algorithm : relu, alpha : negative_slope}

- <<: *activation
  op : clip
  doc : "`x` limited to the range from `min` to `max`, with slope 0 at both ends."
  args : (Tensor x, float min=-inf, float max=inf)
  checks :
    - that : min <= max
      else : max must be at least min, {min}, got {max}
  reference : jnp.where(x <= min, min, jnp.where(x >= max, max, x))
  eltwise : {algorithm : clip, alpha : min, beta : max}
  samples :
    - {x : [3, 50], min : -0.5, max : 1}

- <<: *activation
  op : gelu
  doc : "`x` times the normal distribution function of `x`, or its tanh approximation."
  args : (Tensor x, bool approximate=false)
  reference : jax.nn.gelu
  eltwise : {algorithm : '"gelu_tanh" if approximate else "gelu_erf"'}
  samples :
    - {x : [3, 50]}
    - {x : [3, 50], approximate : true}

- <<: *activation
  op : swish
  doc : "`x * sigmoid(beta * x)`. With the default `beta` this is SiLU."
  extra_args : float beta=1.0
  reference : x * jax.nn.sigmoid(x if beta == 1 else beta * x)
  eltwise : {algorithm : swish, alpha : beta}

- <<: *activation
  op : hardswish
  doc : "`x * relu6(x + 3) / 6`."
  reference : jax.nn.hard_swish
  eltwise : {algorithm : hardswish, alpha : 1 / 6, beta : 0.5}

- <<: *activation
  op : mish
  doc : "`x * tanh(softplus(x))`."
  reference : jax.nn.mish
  eltwise : {algorithm : mish}

- <<: *activation
  op : sigmoid
  doc : "`1 / (1 + exp(-x))`."
  reference : jax.nn.sigmoid
  eltwise : {algorithm : logistic}

- <<: *activation
  op : tanh
  doc : The hyperbolic tangent.
  reference : jnp.tanh
  eltwise : {algorithm : tanh}

- <<: *activation
  op : elu
  doc : "`x` above zero, and `alpha * (exp(x) - 1)` from zero down."
  args : (Tensor x, float alpha=1.0)
  reference : jax.nn.elu
  eltwise : {algorithm : elu, alpha : alpha}

- <<: *activation
  op : exp
  doc : The exponential.
  reference : jnp.exp
  eltwise : {algorithm : exp}
  samples :
    - {x : [3, 50]}

# These have no `eltwise`. As a `fuse_activation` they follow the fastest kernel as a pass of XLA's,
# where oneDNN's convolution alone could have fused them.

- &plain
  op : abs
  doc : The absolute value.
  args : (Tensor x)
  expect :
    x : {dtype : floating}
  reference : jnp.abs
  samples :
    - {x : [3, 50]}

- <<: *plain
  op : sqrt
  doc : The square root.
  reference : jnp.sqrt
  samples :
    - {x : {shape : [3, 50], between : [0.5, 9]}}

- <<: *plain
  op : round
  doc : "`x` rounded to `decimals` places, ties going to even."
  args : (Tensor x, int decimals=0)
  reference : jnp.round
  samples :
    - {x : {shape : [3, 50], between : [-9, 9]}}
    - {x : [3, 7], decimals : 1}

- <<: *plain
  op : scale
  doc : "`x * scale + bias`, or `(x + bias) * scale` without `bias_after_scale`."
  args : (Tensor x, float scale=1.0, float bias=0.0, bool bias_after_scale=true)
  reference : x * scale + bias if bias_after_scale else (x + bias) * scale
  samples :
    - {x : [3, 50], scale : 1.5, bias : -2}
    - {x : [3, 50], scale : 1.5, bias : -2, bias_after_scale : false}

- <<: *plain
  op : softplus
  doc : "`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is over `threshold`."
  args : (Tensor x, float beta=1.0, float threshold=20.0)
  reference : jnp.where(beta * x > threshold, x, jax.nn.softplus(beta * x) / beta)
  samples :
    - {x : [3, 50], beta : 2, threshold : 3}

- <<: *plain
  op : soft_relu
  doc : "`log(1 + exp(x))`, with `x` first limited to plus and minus `threshold`."
  args : (Tensor x, float threshold=40.0)
  reference : jax.nn.softplus(jnp.clip(x, -threshold, threshold))
  samples :
    - {x : [3, 50], threshold : 1.5}

- op : prelu
  doc : >
    `x` from zero up, and `alpha * x` below. By `mode`, `alpha` has one value (`all`), one for each
    `channel`, or one for each `element` of a sample, with a batch axis of 1.
  args : (Tensor x, Tensor alpha, str data_format="NCHW", str mode="all")
  data_format_tensors : x, alpha
  expect :
    x : {dtype : floating}
    alpha : {dtype : x, shape : "{'all': (1,), 'channel': x.shape[1:2], 'element': (1, *x.shape[1:])}[mode]"}
  checks :
    - that : mode in ("all", "channel", "element")
      else : mode must be "all", "channel" or "element", got {mode!r}
  reference : |
    slope = alpha if mode == "element" else alpha.reshape([-1 if i == 1 else 1 for i in range(x.ndim)])
    jnp.where(x >= 0, x, slope * x)
  batch : x, out
  samples :
    - {x : [2, 5, 3, 4], alpha : [5], mode : channel}
    - {x : [2, 5, 3], alpha : [1, 5, 3], mode : element}
    - {x : [4, 6], alpha : [1]}
