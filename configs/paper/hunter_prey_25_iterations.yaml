# Maslyaev and Hvatov's experiment: ten runs of 25 iterations on the hunter-prey system.
#
# The paper gives no constants and no sizes. The system is that of its authors' repository.

seed: 0
method: paper

truth:
  equations:
    u: 20*u - 20*u*v
    v: 20*u*v - 20*v
  initial: {u: 4, v: 2}
  time: {stop: 1, step: 0.003333333333333333}

data:
  train: [0, 0.5]

discover:
  variables: [u, v]
  tokens: [polynomial, trigonometric]
  power: 1
  terms: 3
  sparsity: [1e-8, 1e-2]
  iterations: 25
  repeats: 10
