- op : reorder
  doc : >
    Converts `x` from `data_format` to `out_format`, either of which may be blocked, and to
    `out_dtype`. Integer types get the nearest value in their range.
  args : (Tensor x, str data_format="NCHW", str out_dtype="")
  data_format_tensors : x
  blocked : true
  reference : cast(x, reference.dtypes.stored(out_dtype, x.dtype)) if out_dtype else x
  batch : x, out
  samples :
    - {x : [2, 7, 3, 4]}

- op : shuffle_channel
  doc : Cuts the channels into `group` groups, and takes one from each group in turn.
  args : (Tensor x, int group=1, str data_format="NCHW")
  data_format_tensors : x
  rank : 2, 3, 4, 5
  checks :
    - that : group > 0 and x.shape[1] % group == 0
      else : group must be positive and divide the {x.shape[1]} channels, got {group}
  reference : |
    last = jnp.moveaxis(x, 1, -1)
    grouped = last.reshape(*last.shape[:-1], group, x.shape[1] // group)
    jnp.moveaxis(grouped.mT.reshape(last.shape), -1, 1)
  batch : x, out
  samples :
    - {x : [2, 12, 3, 4], group : 3}

- op : concat
  doc : "`x` and then `y` along their last axis."
  args : (Tensor x, Tensor y)
  expect :
    x : {dtype : floating}
    y : {dtype : x}
  checks :
    - that : x.ndim == y.ndim > 0 and x.shape[:-1] == y.shape[:-1]
      else : y must have the shape {x.shape} but for its last axis, got {y.shape}
  reference : jnp.concatenate([x, y], -1)
  batch : x, y, out
  batch_when : x.ndim > 1
  kernel :
    cpu :
      - func : halide.pointwise.concatenate
        param : parts=[x, y], dst=out
  samples :
    - {x : [3, 4, 19], y : [3, 4, 32]}
    - {x : [5], y : [2]}
