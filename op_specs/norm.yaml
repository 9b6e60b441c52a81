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
  extra_args : bool fuse_with_relu=false, str fuse_activation="", float fuse_alpha=None, float fuse_beta=None
  data_format_tensors : x, residual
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
  reference : reference.norm.batch(x, mean if given else None, variance, scale, bias, epsilon)
  derived :
    mean_out : mean if given else reference.norm.running(mean, saved_mean, momentum, x.size)
    variance_out : variance if given else reference.norm.running(variance, saved_variance, momentum, x.size)
  batch : x, residual, out
  batch_when : given
  sharded : reference.sharded.batch_norm
  kernel : &kernels
    cpu :
      - func : halide.norm.forward, onednn.norm.forward
        param : &normalise
          src=x, dst=out, scale, bias, groups, epsilon, post_ops,
          given_mean=mean if given else None, given_variance=variance if given else None,
          mean=None if given else saved_mean, variance=None if given else saved_variance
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
    gpu :
      - {func : gpu.norm.backward, param : *gradients}

- op : group_norm
  doc : >
    Normalises each sample's groups of channels, then adds `residual` and applies the activation.
    `mean` and `variance`, of shape (batch, groups), replace the statistics of `x` if given.
  args : (Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor variance, Tensor residual,
          float epsilon=1e-5, int groups, str data_format="NCHW")
  optional : scale, bias, mean, variance, residual
  output : Tensor(out), Tensor(saved_mean), Tensor(saved_variance)
  extra_args : str fuse_activation="", float fuse_alpha=None, float fuse_beta=None
  data_format_tensors : x, residual
  post_ops : residual, fuse_activation
  rank : 2, 3, 4, 5
  expect :
    x, residual : {dtype : floating}
    scale, bias : {dtype : floating, shape : "x.shape[1:2]"}
    mean, variance : {dtype : floating, shape : "(x.shape[0], groups)"}
  checks :
    - that : groups > 0 and x.shape[1] % groups == 0
      else : groups must be positive and divide the {x.shape[1]} channels, got {groups}
    - that : (mean is None) == (variance is None)
      else : mean and variance must be given together, got {mean} and {variance}
  let :
    given : mean is not None
  reference : reference.norm.group(x, mean, variance, scale, bias, groups, epsilon)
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
