- op : batch_norm
  doc : >
    Normalises each channel by the batch's statistics, or by the given ones if `is_test` or
    `use_global_stats` is set; then adds `residual` and applies the activation. `saved_mean` and
    `saved_variance` are the statistics used, the variance biased. `mean_out` and `variance_out` are
    `momentum * running + (1 - momentum) * batch`.
  args : (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, Tensor residual,
          bool is_test=false, float momentum=0.9, float epsilon=1e-5, str data_format="NCHW",
          bool use_global_stats=false)
  optional : mean, variance, scale, bias, residual
  output : Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), Tensor(saved_variance)
  extra_args : bool fuse_with_relu=false, str fuse_activation="", float fuse_alpha=None, float fuse_beta=None,
               str out_dtype=""
  data_format_tensors : x, residual
  blocked : true
  post_ops : residual, fuse_with_relu, fuse_activation
  rank : 2, 3, 4, 5
  expect :
    x, residual : {dtype : floating}
    mean, variance, scale, bias : {dtype : floating, shape : "x.shape[1:2]"}
  checks :
    - that : not (is_test or use_global_stats) or (mean is not None and variance is not None)
      else : mean and variance are required with is_test or use_global_stats, got {mean} and {variance}
  let :
    given : is_test or use_global_stats
    groups : None
  reference : reference.norm.batch(widen(x), mean if given else None, variance, scale, bias, epsilon)
  finish : &stored cast(out, reference.dtypes.stored(out_dtype, x.dtype))
  derived :
    mean_out : mean if given else reference.norm.running(mean, saved_mean, momentum, x.size)
    variance_out : variance if given else reference.norm.running(variance, saved_variance, momentum, x.size)
  batch : x, residual, out
  batch_when : given
  sharded : reference.sharded.batch_norm
  kernel : &kernels
    cpu :
      # With nothing to fuse, oneDNN gains from the CPU's own instruction for rounding.
      - func : onednn.norm.forward
        when : x.dtype == "bfloat16" and not groups and not any(post_ops)
        param : &normalise
          src=x, dst=out, scale, bias, groups, epsilon, post_ops,
          given_mean=mean if given else None, given_variance=variance if given else None,
          mean=None if given else saved_mean, variance=None if given else saved_variance
      - {func : "halide.norm.forward, onednn.norm.forward", param : *normalise}
      - {func : halide.norm.forward, layout : NCHW, param : *normalise}
    gpu :
      - {func : gpu.norm.forward, param : *normalise}
  backward : batch_norm_grad
  samples :
    - &batch {x : [3, 8, 4, 5], mean : [8], variance : {shape : [8], between : [0.5, 2]}, scale : [8], bias : [8]}
    - {<<: *batch, residual : [3, 8, 4, 5], fuse_with_relu : true, momentum : 0.8}
    - {<<: *batch, x : [2, 8, 3, 2, 3], is_test : true, fuse_with_relu : true}
    - {<<: *batch, x : [4, 8, 6], use_global_stats : true, epsilon : 1e-3}
    - {x : [16, 24], scale : [24]}

- op : batch_norm_grad
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad), Tensor(residual_grad)
  extra_args : bool fuse_with_relu=false
  data_format_tensors : x, out_grad
  post_ops : residual, fuse_with_relu, fuse_activation
  sharded : reference.sharded.batch_norm_grad
  kernel : &gradient_kernels
    cpu :
      - func : halide.norm.backward, onednn.norm.backward
        param : &gradients
          src=x, dst=residual and post_ops.activation and out, diff_dst=out_grad, scale, bias,
          mean=saved_mean, variance=saved_variance, fixed_statistics=given, groups, epsilon,
          activation=post_ops.activation, has_residual=residual is not None, diff_src=x_grad,
          diff_scale=scale_grad, diff_bias=bias_grad, diff_residual=residual_grad
      - {func : halide.norm.backward, layout : NCHW, param : *gradients}
    gpu :
      - {func : gpu.norm.backward, param : *gradients}

- op : group_norm
  doc : >
    Normalises each sample's groups of channels, then adds `residual` and applies the activation.
    `mean` and `variance`, of shape (batch, groups), replace the statistics of `x` if given. `x`
    and `out_dtype` may also be int8 or uint8.
  args : (Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor variance, Tensor residual,
          float epsilon=1e-5, int groups, str data_format="NCHW")
  optional : scale, bias, mean, variance, residual
  output : Tensor(out), Tensor(saved_mean), Tensor(saved_variance)
  extra_args : str fuse_activation="", float fuse_alpha=None, float fuse_beta=None, str out_dtype=""
  data_format_tensors : x, residual
  blocked : true
  post_ops : residual, fuse_activation
  rank : 2, 3, 4, 5
  expect :
    residual : {dtype : floating}
    scale, bias : {dtype : floating, shape : "x.shape[1:2]"}
    mean, variance : {dtype : floating, shape : "(x.shape[0], groups)"}
  checks :
    - that : jnp.issubdtype(x.dtype, jnp.floating) or x.dtype in (jnp.int8, jnp.uint8)
      else : x must be floating, int8 or uint8, got {x.dtype}
    - that : groups > 0 and x.shape[1] % groups == 0
      else : groups must be positive and divide the {x.shape[1]} channels, got {groups}
    - that : (mean is None) == (variance is None)
      else : mean and variance must be given together, got {mean} and {variance}
  let :
    given : mean is not None
  reference : reference.norm.group(widen(x), mean, variance, scale, bias, groups, epsilon)
  finish : *stored
  batch : x, mean, variance, residual, out, saved_mean, saved_variance
  kernel : *kernels
  backward : group_norm_grad
  samples :
    - {x : [2, 32, 4, 3], scale : [32], bias : [32], groups : 2, fuse_activation : swish}
    - {x : [2, 10, 7], scale : [10], mean : [2, 5], variance : {shape : [2, 5], between : [0.5, 2]}, groups : 5}
    - {x : [2, 7, 3, 2, 4], bias : [7], residual : [2, 7, 3, 2, 4], groups : 7, fuse_activation : relu}

- op : group_norm_grad
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad), Tensor(residual_grad)
  post_ops : residual, fuse_activation
  kernel : *gradient_kernels

- op : instance_norm
  doc : "`group_norm` with one group for each channel."
  args : (Tensor x, Tensor scale, Tensor bias, Tensor residual, float epsilon=1e-5, str data_format="NCHW")
  optional : scale, bias, residual
  output : Tensor(out), Tensor(saved_mean), Tensor(saved_variance)
  extra_args : str fuse_activation="", float fuse_alpha=None, float fuse_beta=None, str out_dtype=""
  data_format_tensors : x, residual
  blocked : true
  post_ops : residual, fuse_activation
  rank : 3, 4, 5
  expect :
    x, residual : {dtype : floating}
    scale, bias : {dtype : floating, shape : "x.shape[1:2]"}
  let :
    given : "False"
    groups : x.shape[1]
  reference : reference.norm.group(widen(x), None, None, scale, bias, groups, epsilon)
  finish : *stored
  batch : x, residual, out, saved_mean, saved_variance
  kernel : *kernels
  backward : instance_norm_grad
  samples :
    - {x : [2, 18, 5, 4], scale : [18], bias : [18], fuse_activation : relu}

- op : instance_norm_grad
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad), Tensor(residual_grad)
  post_ops : residual, fuse_activation
  kernel : *gradient_kernels

- op : layer_norm
  doc : >
    Normalises over the axes from `begin_norm_axis` on. `scale` and `bias` have the shape of those
    axes, or are flat. `mean` and the biased `variance` have the shape of the axes before them.
  args : (Tensor x, Tensor scale, Tensor bias, float epsilon=1e-5, int begin_norm_axis=-1)
  optional : scale, bias
  output : Tensor(out), Tensor(mean), Tensor(variance)
  extra_args : str out_dtype=""
  expect :
    x, scale, bias : {dtype : floating}
  let :
    width : reference.norm.row_width(x, begin_norm_axis, scale=scale, bias=bias)
  reference : reference.norm.layer(widen(x), scale, bias, epsilon, begin_norm_axis)
  finish : *stored
  batch : x, out, mean, variance
  batch_when : &has_rows begin_norm_axis % x.ndim > 0
  kernel :
    cpu :
      - func : halide.norm.forward
        param : src=x.reshape((-1, width)), dst=out.reshape((-1, width)), scale=scale and scale.reshape((-1,)),
                bias=bias and bias.reshape((-1,)), given_mean=None, given_variance=None, mean, variance,
                groups=1, epsilon, post_ops
        prefer : &is_large {that : x.size >= 1024, else : so few values are faster inline}
  backward : layer_norm_grad
  samples :
    - {x : [3, 5, 70], scale : [70], bias : [70]}
    - {x : [4, 3, 6], scale : [18], bias : [3, 6], begin_norm_axis : 1, epsilon : 1e-3}

- op : layer_norm_grad
  kernel :
    cpu :
      - func : halide.norm.backward
        param : src=x.reshape((-1, width)), dst=None, diff_dst=out_grad.reshape((-1, width)),
                scale=scale and scale.reshape((-1,)), bias=None, mean, variance, fixed_statistics=False,
                groups=1, epsilon, activation=None, has_residual=False,
                diff_src=x_grad and x_grad.reshape((-1, width)), diff_residual=None,
                diff_scale=scale_grad and scale_grad.reshape((-1,)), diff_bias=bias_grad and bias_grad.reshape((-1,))
        prefer : *is_large

- op : rms_norm
  doc : >
    `x * inverse_rms * scale`, where `inverse_rms` is `1 / sqrt(mean(x ** 2) + epsilon)` over the
    axes from `begin_norm_axis` on. `scale` has the shape of those axes, or is flat.
  args : (Tensor x, Tensor scale, float epsilon=1e-5, int begin_norm_axis=-1)
  optional : scale
  output : Tensor(out), Tensor(inverse_rms)
  extra_args : str out_dtype=""
  expect :
    x, scale : {dtype : floating}
  let :
    width : reference.norm.row_width(x, begin_norm_axis, scale=scale)
  reference : reference.norm.root_mean_square(widen(x), scale, epsilon, begin_norm_axis)
  finish : *stored
  batch : x, out, inverse_rms
  batch_when : *has_rows
  kernel :
    cpu :
      - func : halide.rms_norm.forward
        param : src=x, dst=out, scale, inverse=inverse_rms, width, epsilon
  backward : rms_norm_grad
  samples :
    - {x : [3, 5, 70], scale : [70]}
    - {x : [4, 3, 6], scale : [3, 6], begin_norm_axis : 1, epsilon : 1e-3}

- op : rms_norm_grad
  kernel :
    cpu :
      - func : halide.rms_norm.backward
        param : src=x, diff_dst=out_grad, scale, inverse=inverse_rms, width, diff_src=x_grad, diff_scale=scale_grad

- op : lrn
  doc : >
    Local response normalisation: `x / (k + alpha * s) ** beta`, where `s` sums the squares of `n`
    neighbouring channels. As in Paddle's op, `alpha` is not divided by `n`.
  args : (Tensor x, int n=5, float k=2.0, float alpha=1e-4, float beta=0.75, str data_format="NCHW")
  data_format_tensors : x
  rank : 3, 4, 5
  expect :
    x : {dtype : floating}
  checks :
    - that : n > 0
      else : n must be positive, got {n}
  reference : reference.norm.local_response(widen(x), n, k, alpha, beta).astype(x.dtype)
  batch : x, out
  kernel :
    cpu :
      - func : onednn.lrn_forward
        when : n % 2 == 1
        param : alg_kind="lrn_across_channels", src=x, dst=out, local_size=n, alpha=alpha * n, beta, k
        prefer : &has_channels {that : "x.shape[1] >= 16", else : too few channels to fill a vector}
  backward : lrn_grad
  samples :
    - {x : [2, 32, 3, 4], alpha : 0.1}
    - {x : [2, 6, 5], n : 4, k : 1, alpha : 0.2, beta : 0.5}

- op : lrn_grad
  kernel :
    cpu :
      - func : onednn.lrn_backward
        when : n % 2 == 1
        param : alg_kind="lrn_across_channels", src=x, diff_dst=out_grad, diff_src=x_grad, local_size=n,
                alpha=alpha * n, beta, k
        prefer : *has_channels
