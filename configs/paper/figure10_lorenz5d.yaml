# Figure 10: Lorenz, one network's forecast for each training window. For sweep-ranges.
#
# From Grigorian, George and Arridge, "Learning Governing Equations of Unobserved States in
# Dynamical Systems". It needs no PySR.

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

data:
  train: [0, 0.25]

model:
  equations: {x: dx, y: dy, z: *z, v: *v, w: *w}
  unknown: {dx: [x, y, z, v, w], dy: [x, y, z, v, w]}
  initial: {x: -8, y: 8, z: 27, v: 0.4, w: 0.5}
  observe: [z, v, w]

ensemble:
  members: 1

sweep:
  windows: [0.4, 0.8, 1.2]
  noise: [0, 0.3%]
  equations: false
