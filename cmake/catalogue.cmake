# The one list of the catalogue's operators. The bindings, the tests and the docs follow it.
set(activations
  relu
  relu6
  leaky_relu
  prelu
  elu
  celu
  selu
  gelu
  glu
  silu
  mish
  softplus
  softsign
  logsigmoid
  sigmoid
  tanh
  hardtanh
  hardsigmoid
  hardswish
  hardshrink
  tanhshrink
  threshold
  asinh
  atan
  sinh
  cosh
  swiglu
  geglu
)

set(losses
  mse_loss
  l1_loss
  smooth_l1_loss
  huber_loss
  binary_cross_entropy
  binary_cross_entropy_with_logits
  soft_margin_loss
  poisson_nll_loss
  cross_entropy
  gaussian_nll_loss
  kl_div
)

set(layers
  apply_rotary
  dropout
  layer_norm
  log_softmax
  rms_norm
  softmax
)

set(catalogue "")
foreach(family activations losses layers)
  foreach(name IN LISTS ${family})
    list(APPEND catalogue tilewise/ops/${family}/${name}.h)
  endforeach()
endforeach()
