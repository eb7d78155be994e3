# A pump fills a tank; how it drains is unknown, and a second run tests the answer.
#
# The table is simulated, with noise of 0.02, from gain = 0.5 and outflow = 0.4*sqrt(level).

data:
  file: driven.csv
  time: minute
  where: {run: first}
  validation: {where: {run: second}}   # starts from the fitted initial level

model:
  equations:
    level: gain*pump - outflow
  inputs: [pump]                       # a column, held until its next value
  unknown:
    outflow: {of: [level], zero_when: [level]}
  parameters:
    gain: {guess: 1, min: 0}
  initial:
    level: {guess: 1, min: 0}
  observe: [level]
