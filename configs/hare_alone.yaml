# Only the hares were counted, and no equation is known: `discover` finds a hidden second state.
#
# Let the data decide how many states are missing:
#   hode run hare_alone.yaml --set discover.hidden=automatic

seed: 0

# Makes the data. The search never sees it, and nothing of the lynx.
# For your own measurements, delete this section and give `data.file` (see flu.yaml).
truth:
  equations:
    hare: 0.55*hare - 0.028*hare*lynx
    lynx: 0.024*hare*lynx - 0.8*lynx
  initial: {hare: 30, lynx: 4}
  time: {stop: 40, step: 0.25}
  noise: 2%

data:
  train: [0, 28]            # later rows test the forecast

discover:
  variables: [hare]         # measured
  hidden: [h]               # not measured: it gets an equation too
