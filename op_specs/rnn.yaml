- &lstm
  op : lstm
  doc : >
    Stacked LSTM layers on `x` of shape (batch, steps, inputs), or (steps, batch, inputs) if
    `time_major`. `weight_hh` is (layers, directions, 4 * hidden, hidden), with gates in the order
    input, forget, cell, output; two directions make it bidirectional. `weight_ih` is the first
    layer's (directions, 4 * hidden, inputs), and `weight_ih_stacked` the later layers' (layers - 1,
    directions, 4 * hidden, directions * hidden). Biases are (layers, directions, 4 * hidden), and
    states (layers, directions, batch, hidden). Past a sample's `sequence_length`, its output is
    zero and its state stands still.
  args : (Tensor x, Tensor weight_ih, Tensor weight_hh, Tensor bias_ih, Tensor bias_hh, Tensor weight_ih_stacked,
          Tensor initial_h, Tensor initial_c, Tensor sequence_length, bool time_major=false)
  optional : bias_ih, bias_hh, weight_ih_stacked, initial_h, initial_c, sequence_length
  output : Tensor(out), Tensor(final_h), Tensor(final_c)
  rank : 3
  expect :
    <<: &weights
      x : {dtype : floating}
      weight_ih : {dtype : x, shape : "(directions, gates, x.shape[2])"}
      weight_hh : {dtype : x, shape : "(layers, directions, gates, hidden)"}
      bias_ih, bias_hh : {dtype : x, shape : "(layers, directions, gates)"}
      weight_ih_stacked : {dtype : x, shape : "(layers - 1, directions, gates, directions * hidden)"}
      initial_h : &state {dtype : x, shape : "(layers, directions, x.shape[time_major], hidden)"}
      sequence_length : {dtype : integer, shape : "(x.shape[time_major],)"}
    initial_c : *state
  checks :
    - that : weight_hh.ndim == 4 and weight_hh.shape[1] in (1, 2)
      else : weight_hh must have shape (layers, 1 or 2, gates * hidden, hidden), got {weight_hh.shape}
    - that : weight_hh.shape[0] == 1 or weight_ih_stacked is not None
      else : weight_ih_stacked is required for {weight_hh.shape[0]} layers
  let : &sizes
    layers : weight_hh.shape[0]
    directions : weight_hh.shape[1]
    hidden : weight_hh.shape[3]
    gates : 4 * hidden
  reference : reference.rnn.stack(reference.rnn.lstm, x, weight_ih, weight_ih_stacked, weight_hh, bias_ih, bias_hh,
                                  (initial_h, initial_c), sequence_length, time_major)
  kernel :
    cpu :
      - func : onednn.rnn.forward
        when : sequence_length is None
        param : x, weight_ih, weight_ih_stacked, weight_hh, bias_ih, bias_hh, initial=(initial_h, initial_c), out,
                final=(final_h, final_c), time_major
  samples :
    - {x : [2, 3, 3], weight_ih : [1, 8, 3], weight_hh : [1, 1, 8, 2], bias_hh : [1, 1, 8], initial_h : [1, 1, 2, 2],
       initial_c : [1, 1, 2, 2]}
    - {x : [2, 4, 3], weight_ih : [2, 8, 3], weight_hh : [2, 2, 8, 2], weight_ih_stacked : [1, 2, 8, 4],
       bias_ih : [2, 2, 8], bias_hh : [2, 2, 8], initial_h : [2, 2, 2, 2], initial_c : [2, 2, 2, 2]}
    - {x : [5, 3, 4], weight_ih : [1, 20, 4], weight_hh : [1, 1, 20, 5], time_major : true}
    - {x : [3, 5, 4], weight_ih : [2, 8, 4], weight_hh : [1, 2, 8, 2],
       sequence_length : &lengths {shape : [3], dtype : int32, between : [1, 5]}}

- <<: *lstm
  op : gru
  doc : >
    Stacked GRU layers, with the tensors of `lstm` but three gates: reset, update, candidate. The
    reset gate multiplies the hidden state's product and bias, as in `paddle.nn.GRU` and cuDNN.
  args : (Tensor x, Tensor weight_ih, Tensor weight_hh, Tensor bias_ih, Tensor bias_hh, Tensor weight_ih_stacked,
          Tensor initial_h, Tensor sequence_length, bool time_major=false)
  optional : bias_ih, bias_hh, weight_ih_stacked, initial_h, sequence_length
  output : Tensor(out), Tensor(final_h)
  expect : *weights
  let :
    <<: *sizes
    gates : 3 * hidden
  reference : reference.rnn.stack(reference.rnn.gru, x, weight_ih, weight_ih_stacked, weight_hh, bias_ih, bias_hh,
                                  (initial_h,), sequence_length, time_major)
  kernel :
    cpu :
      - func : onednn.rnn.forward
        when : sequence_length is None
        param : x, weight_ih, weight_ih_stacked, weight_hh, bias_ih, bias_hh, initial=(initial_h,), out,
                final=(final_h,), time_major
  samples :
    - {x : [2, 3, 3], weight_ih : [1, 6, 3], weight_hh : [1, 1, 6, 2], bias_ih : [1, 1, 6], bias_hh : [1, 1, 6],
       initial_h : [1, 1, 2, 2]}
    - {x : [2, 4, 3], weight_ih : [2, 6, 3], weight_hh : [2, 2, 6, 2], weight_ih_stacked : [1, 2, 6, 4],
       bias_ih : [2, 2, 6], bias_hh : [2, 2, 6], initial_h : [2, 2, 2, 2]}
    - {x : [5, 3, 4], weight_ih : [1, 15, 4], weight_hh : [1, 1, 15, 5], time_major : true}
    - {x : [3, 5, 4], weight_ih : [2, 6, 4], weight_hh : [1, 2, 6, 2], sequence_length : *lengths}
