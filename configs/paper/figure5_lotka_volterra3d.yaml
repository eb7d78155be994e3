# Figure 5: Lotka-Volterra, one network's forecast for each training window. For sweep-ranges.
#
# From Grigorian, George and Arridge, "Learning Governing Equations of Unobserved States in
# Dynamical Systems". It needs no PySR.

method: paper

truth:
  equations: {x: x - x*y, y: -y + x*y - y*z, z: -z + y*z}
  initial: {x: 0.5, y: 1, z: 2}
  time: {stop: 20, step: 0.05}

data:
  train: [0, 2]

model:
  equations: {x: x - x*y, y: dy, z: -z + y*z}
  unknown: {dy: [x, y, z]}
  initial: {x: 0.5, y: 1, z: 2}
  observe: [x, z]

ensemble:
  members: 1

sweep:
  windows: [2, 3.25, 4.5]
  noise: [0, 2%, 5%]
  equations: false
