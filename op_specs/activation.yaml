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
