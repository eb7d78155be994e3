# Hunters and their prey: nothing is known, so `discover` finds both equations.
#
# Try it with heavy noise, and as Maslyaev and Hvatov do it:
#   hode run hunter_prey.yaml --set truth.noise=20%
#   hode run hunter_prey.yaml --set truth.noise=0 --set method=paper

seed: 0

# Makes the data and scores the answer. The search never sees it.
# For your own measurements, delete this section and give `data.file` (see flu.yaml).
truth:
  equations:
    u: 20*u - 20*u*v
    v: 20*u*v - 20*v
  initial: {u: 4, v: 2}
  time: {stop: 1, step: 0.003333333333333333}
  noise: 5%                 # a share of each variable's standard deviation

data:
  train: [0, 0.7]           # later rows test the forecast

discover:
  variables: [u, v]         # each gets an equation
  tokens: [polynomial, trigonometric]   # optional: families, and expressions of your own
