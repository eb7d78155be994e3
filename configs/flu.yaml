# A real outbreak, read from a table: learn the infection law with the susceptibles hidden.
#
# Influenza in a boarding school of 763 boys (British Medical Journal, 1978). Fourteen counts
# cannot single out one law, so expect a list of candidates.

data:
  file: flu.csv             # relative to this file
  time: date                # dates count in days
  columns: {I: in_bed}      # name in the model: column in the table

model:
  equations:
    S: -infection           # one unknown term, in two equations
    I: infection - gamma*I
  unknown:
    infection: [S, I]
  parameters:
    gamma: {guess: 0.3, min: 0}     # the recovery rate, estimated from the data
  start: 1978-01-21         # the day of the initial values, one before the first count
  initial: {S: 762, I: 1}
  observe: [I]

extrapolate:
  until: 1978-02-11
