# A food chain of three species: find the equation of the one that nobody counted.
#
# The first case of Grigorian, George and Arridge, "Learning Governing Equations of Unobserved
# States in Dynamical Systems". Try it with noise, and then with a longer window:
#   hode run lotka_volterra3d.yaml --set truth.noise=0.02
#   hode run lotka_volterra3d.yaml --set truth.noise=0.02 --set 'data.train=[0,4.5]'

seed: 0

# Makes the data and scores the answer. Fitting never sees it.
# For your own measurements, delete this section and give `data.file` (see flu.yaml).
truth:
  equations:
    x: x - x*y
    y: -y + x*y - y*z
    z: -z + y*z
  initial: {x: 0.5, y: 1, z: 2}
  time: {stop: 20, step: 0.05}
  noise: 0                  # a share of each state's standard deviation

data:
  train: [0, 2]             # less than one period; later rows test the forecast

# What you know.
model:
  equations:                # each key is a state, and its value is the rate of change
    x: a*x - b*x*y
    y: dy
    z: -f*z + g*y*z
  unknown:
    dy: [x, y, z]           # what it may depend on
  parameters: {a: 1, b: 1, f: 1, g: 1}    # write {guess: 1, min: 0} to estimate one
  initial: {x: 0.5, y: 1, z: 2}
  observe: [x, z]           # y is hidden

# For `hode sweep-ranges`: each end of the training window at each noise level.
sweep:
  windows: [2, 3.25, 4.5]
  noise: [0, 2%, 5%]
  draws: 1                  # with more, it also counts how often the equation is recovered
