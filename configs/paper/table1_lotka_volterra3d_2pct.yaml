# Table 1: Lotka-Volterra at 2% noise, regression on the mean of 10 members.
#
# From Grigorian, George and Arridge, "Learning Governing Equations of Unobserved States in
# Dynamical Systems". PySR's search takes about 80 CPU minutes.
# For 15 seconds a search, add:  --set distill.pysr.populations=15 --set distill.pysr.iterations=40

method: paper

truth:
  equations: {x: x - x*y, y: -y + x*y - y*z, z: -z + y*z}
  initial: {x: 0.5, y: 1, z: 2}
  time: {stop: 20, step: 0.05}
  noise: 2%

data:
  train: [0, 2]

model:
  equations: {x: x - x*y, y: dy, z: -z + y*z}
  unknown: {dy: [x, y, z]}
  initial: {x: 0.5, y: 1, z: 2}
  observe: [x, z]

ensemble:
  members: 10

distill:
  pysr:                     # Table 3
    populations: 1000
    population_size: 33
    iterations: 200
    binary_operators: ["+", "-", "*", "/"]
    unary_operators: [exp]
