- op : bilinear_interp
  doc : >
    Resizes an image to `out_h` by `out_w`, or by the factors in `scale`. With `align_corners` the
    corner pixels' centres stay in place. Without it, `align_mode=0` keeps the image's edges in
    place, as `jax.image.resize` and PyTorch do, and `align_mode=1` the first pixel's centre.
    `dense` multiplies each axis by a matrix, as `jax.image.resize` does. The numbers are the same,
    but a NaN or an infinity makes the rest of its image NaN.
  args : (Tensor x, int out_h=None, int out_w=None, float[] scale={}, bool align_corners=true,
          int align_mode=1, bool dense=false, str data_format="NCHW")
  data_format_tensors : x
  rank : 4
  expect :
    x : {dtype : floating}
  checks :
    - that : align_mode in (0, 1)
      else : align_mode must be 0 or 1, got {align_mode}
  let :
    axes : reference.resize.axes(x.shape[2:], (out_h, out_w), scale, align_corners)
    centred : not align_corners and align_mode == 0
    rule : '"centre" if centred else "corner"'
    steps : &steps "[each.step.as_integer_ratio() for each in axes]"
  reference : reference.resize.linear(widen(x), axes, centred, dense).astype(x.dtype)
  batch : x, out
  kernel :
    cpu :
      - func : halide.resize.forward
        param : src=x, dst=out, steps, rule, dense
  backward : bilinear_interp_grad
  samples :
    - {x : [2, 16, 4, 5], out_h : 7, out_w : 10, align_corners : false, align_mode : 0}
    - {x : [2, 3, 6, 5], out_h : 4, out_w : 9}
    - {x : [1, 3, 5, 5], scale : [1.5, 0.7], align_corners : false}

- op : bilinear_interp_grad
  no_need_buffer : x
  kernel :
    cpu :
      - func : halide.resize.backward
        param : diff_src=x_grad, diff_dst=out_grad, steps, rule, dense

- op : nearest_interp
  doc : >
    Resizes an image to `out_h` by `out_w`, or by the factors in `scale`, by copying pixels. With
    `align_corners` each takes the nearest pixel, and without it the one at or before its position.
  args : (Tensor x, int out_h=None, int out_w=None, float[] scale={}, bool align_corners=true,
          str data_format="NCHW")
  data_format_tensors : x
  rank : 4
  expect :
    x : {dtype : floating}
  let :
    axes : reference.resize.axes(x.shape[2:], (out_h, out_w), scale, align_corners)
    rule : '"round" if align_corners else "floor"'
    steps : *steps
  reference : reference.resize.nearest(x, axes, align_corners)
  batch : x, out
  kernel :
    cpu :
      - func : halide.resize.forward
        param : src=x, dst=out, steps, rule
  backward : nearest_interp_grad
  samples :
    - {x : [2, 16, 4, 5], scale : [2, 3], align_corners : false}
    - {x : [2, 3, 6, 5], out_h : 4, out_w : 9}
    - {x : [1, 3, 5, 5], out_h : 7, out_w : 3, align_corners : false}

- op : nearest_interp_grad
  no_need_buffer : x
  kernel :
    cpu :
      - func : halide.resize.backward
        param : diff_src=x_grad, diff_dst=out_grad, steps, rule
