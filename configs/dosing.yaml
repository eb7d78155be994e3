# Eight subjects take three tablets each; how the drug is eliminated is unknown.
#
# The table is simulated, with 5% noise, from ka = 1.2 and elimination = 1.5*C/(6 + C).

data:
  file: dosing.csv
  time: hour
  experiment: subject
  columns: {C: conc}
  validation: {where: {subject: [7, 8]}}   # held out, to test the equations on

model:
  equations:
    gut: -ka*gut                            # never measured
    C: ka*gut/(0.5*weight) - elimination    # weight is a column of the table
  unknown:
    elimination: {of: [C], never: negative, zero_when: [C]}
  parameters:
    ka: {guess: 1, min: 0}
  doses:
    - {state: gut, column: dose}            # on each row that has an amount
  initial: {gut: 0, C: 0}
  observe: [C]
  noise: lognormal
