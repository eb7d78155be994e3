# Chaotic convection in five variables: find two missing equations from the other three states.
#
# The second case of Grigorian, George and Arridge, "Learning Governing Equations of Unobserved
# States in Dynamical Systems". With noise it needs a longer window:
#   hode run lorenz5d.yaml --set truth.noise=0.01 --set 'data.train=[0,0.8]'

seed: 0

# Makes the data and scores the answer. Fitting never sees it.
truth:
  equations:
    x: sigma*(y - x)
    y: x*(rho - z) - y
    z: x*y - beta*z - x*v
    v: x*z - 2*x*w - (1 + 2*beta)*v
    w: 2*x*v - 4*beta*w
  parameters: {sigma: 10, rho: 35, beta: 8/3}
  initial: {x: -8, y: 8, z: 27, v: 0.4, w: 0.5}
  time: {stop: 6, step: 0.01}
  noise: 0                  # a share of each state's standard deviation

data:
  train: [0, 0.25]          # 26 rows; the other 575 test the forecast

# What you know.
model:
  equations:
    x: dx
    y: dy
    z: x*y - beta*z - x*v
    v: x*z - 2*x*w - (1 + 2*beta)*v
    w: 2*x*v - 4*beta*w
  unknown:                  # unknowns with the same arguments share a network
    dx: [x, y, z, v, w]
    dy: [x, y, z, v, w]
  parameters: {beta: 8/3}
  initial: {x: -8, y: 8, z: 27, v: 0.4, w: 0.5}
  observe: [z, v, w]        # x and y are hidden

ensemble:
  members: 10

# For `hode sweep-ranges`: each end of the training window at each noise level.
sweep:
  windows: [0.4, 0.8, 1.2]
  noise: [0, 0.3%]
