# A steepening wave in a viscous fluid: find the PDE behind a noisy field.
#
# For your own field, delete the truth section and name the file and its arrays:
#   data: {file: field.npz, time: t, space: [x]}

seed: 0

# Makes the field and scores the answer. The search never sees it.
truth:
  equations:
    u: -u*u_x + 0.1*u_xx
  initial:
    u: exp(-(x + 2)**2)
  time: {stop: 10, step: 0.1}
  space:
    x: {start: -8, stop: 8, points: 256}    # periodic
  noise: 5%                 # a share of the field's standard deviation

data:
  space: [x]
  train: [0, 7]             # later times test the forecast

discover:
  variables: [u]
