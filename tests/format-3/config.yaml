name: decay
seed: 0
method: default
solver: automatic
data:
  file: data/decay.csv
  time: t
  columns: {}
  where: {}
  ignore: {}
  train:
  - 0
  - 4
  space: []
model:
  equations:
    x: -k*x
  unknown: {}
  definitions: {}
  derived: {}
  parameters:
    k:
      guess: 1
      min: 0
  initial:
    x:
      guess: 4
  inputs: []
  doses: []
  observe:
  - x
  noise: normal
train:
  hidden:
  - 24
  activation: gelu
  penalty: 0.5
  iterations: 25
ensemble:
  members: 2
distill:
  engine: native
  rounds: 8
  per_member: false
  pysr:
    populations: 15
    iterations: 40
    population_size: 33
    max_size: 20
    binary_operators:
    - +
    - '-'
    - '*'
    - /
    unary_operators:
    - exp
    time_limit: 14400.0
extrapolate: {}
uncertainty:
  profile: []
figures:
  labels: {}
  units: {}
  log: []
  experiments: []
sweep:
  draws: 1
  equations: true
