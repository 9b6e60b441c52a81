- &pool
  op : pool2d
  doc : >
    Max or average pooling. `strides` default to `kernel_size`. A maximum keeps NaN. An average
    leaves padding out of its divisor if `exclusive`, and always leaves out what `ceil_mode` adds.
  args : (Tensor x, int[] kernel_size=None, int[] strides=None, int[] paddings={0}, bool ceil_mode=false,
          bool exclusive=true, str pooling_type="max", bool global_pooling=false,
          str padding_algorithm="EXPLICIT")
  data_format_tensors : x
  rank : 4
  expect :
    x : {dtype : floating}
  checks : &pooling_types
    - that : pooling_type in ("max", "avg")
      else : pooling_type must be "max" or "avg", got {pooling_type!r}
  let :
    window : reference.pool.window(x.shape[2:], kernel_size, strides, paddings, padding_algorithm, global_pooling)
  reference : reference.pool.forward(x, window, pooling_type, exclusive, ceil_mode)
  batch : x, out
  kernel :
    cpu :
      - func : halide.pool.forward, onednn.pool.forward
        param : src=x, dst=out, window, pooling_type, exclusive
        prefer :
          that : x.dtype != "float16" or math.prod(window.size) > 4
          else : converting {x.dtype} costs more than so small a window
  backward : pool2d_grad
  samples :
    - {x : [2, 5, 8, 7], kernel_size : 3, strides : 2, paddings : 1, ceil_mode : true}
    - {x : [2, 16, 8, 7], kernel_size : [3, 2], strides : 2, paddings : [1, 0], pooling_type : avg, ceil_mode : true}
    - {x : [2, 3, 6, 6], kernel_size : 3, strides : 2, paddings : 1, pooling_type : avg, exclusive : false, ceil_mode : true}
    - {x : [2, 9, 4, 5], global_pooling : true, pooling_type : avg}

- &pool_grad
  op : pool2d_grad
  no_need_buffer : x
  kernel :
    cpu :
      - func : halide.pool.backward, onednn.pool.backward
        param : src=x if pooling_type == "max" else None, dst=None, diff_dst=out_grad, diff_src=x_grad,
                window, pooling_type, exclusive

- <<: *pool
  op : pool1d
  rank : 3
  backward : pool1d_grad
  samples :
    - {x : [2, 6, 13], kernel_size : 4, strides : 3, padding_algorithm : SAME, pooling_type : avg}
- {<<: *pool_grad, op : pool1d_grad}

- <<: *pool
  op : pool3d
  rank : 5
  backward : pool3d_grad
  samples :
    - {x : [2, 4, 4, 5, 6], kernel_size : 2}
- {<<: *pool_grad, op : pool3d_grad}

- &adaptive
  op : adaptive_pool2d
  doc : >
    Max or average pooling to `output_size`. Of n positions pooled to m, output i takes those from
    `floor(i * n / m)` up to `ceil((i + 1) * n / m)`.
  args : (Tensor x, int[] output_size, str pooling_type="avg")
  data_format_tensors : x
  rank : 4
  expect :
    x : {dtype : floating}
  checks : *pooling_types
  let :
    bins : reference.pool.bins(x.shape[2:], output_size)
    window : reference.pool.window_of(bins)
  reference : reference.pool.adaptive(x, bins, pooling_type)
  batch : x, out
  kernel :
    cpu :
      - func : halide.pool.forward, onednn.pool.forward
        when : window is not None
        param : src=x, dst=out, window, pooling_type, exclusive=True
  backward : adaptive_pool2d_grad
  samples :
    - {x : [2, 16, 8, 7], output_size : [4, 3]}
    - {x : [2, 3, 10, 5], output_size : [4, 7], pooling_type : max}
    - {x : [2, 3, 10, 5], output_size : 4}

- &adaptive_grad
  op : adaptive_pool2d_grad
  no_need_buffer : x
  kernel :
    cpu :
      - func : halide.pool.backward, onednn.pool.backward
        when : window is not None
        param : src=x if pooling_type == "max" else None, dst=None, diff_dst=out_grad, diff_src=x_grad,
                window, pooling_type, exclusive=True

- <<: *adaptive
  op : adaptive_pool1d
  rank : 3
  backward : adaptive_pool1d_grad
  samples :
    - {x : [2, 6, 12], output_size : 3, pooling_type : max}
- {<<: *adaptive_grad, op : adaptive_pool1d_grad}

- <<: *adaptive
  op : adaptive_pool3d
  rank : 5
  backward : adaptive_pool3d_grad
  samples :
    - {x : [2, 4, 4, 5, 6], output_size : [2, 1, 3]}
- {<<: *adaptive_grad, op : adaptive_pool3d_grad}
