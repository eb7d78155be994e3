# Table 2: Lorenz at 0% noise, regression on the mean of 10 members.
#
# From Grigorian, George and Arridge, "Learning Governing Equations of Unobserved States in
# Dynamical Systems". PySR's 2 searches take about 80 CPU minutes each.
# For 15 seconds a search, add:  --set distill.pysr.populations=15 --set distill.pysr.iterations=40

method: paper

truth:
  equations:
    x: 10*(y - x)
    y: x*(35 - z) - y
    z: &z x*y - 8/3*z - x*v
    v: &v x*z - 2*x*w - (1 + 2*8/3)*v
    w: &w 2*x*v - 4*8/3*w
  initial: {x: -8, y: 8, z: 27, v: 0.4, w: 0.5}
  time: {stop: 6, step: 0.01}
  noise: 0%

data:
  train: [0, 0.25]

model:
  equations: {x: dx, y: dy, z: *z, v: *v, w: *w}
  unknown: {dx: [x, y, z, v, w], dy: [x, y, z, v, w]}
  initial: {x: -8, y: 8, z: 27, v: 0.4, w: 0.5}
  observe: [z, v, w]

ensemble:
  members: 10

distill:
  pysr:                     # Table 3
    populations: 1000
    population_size: 33
    iterations: 200
    binary_operators: ["+", "-", "*", "/"]
    unary_operators: [exp]
