# A NONMEM record of thirty subjects, with random effects and values below a limit.
#
# The table is simulated, with 12% noise. The typical values were ka = 1.2, CL = 4 and V = 30, their
# logarithms had spreads of 0.5, 0.3 and 0.2, and those of CL and V a correlation of 0.6.

data:
  file: population.csv
  format: nonmem                            # ID, TIME, AMT, II, ADDL and DV need no keys
  validation: {where: {ID: [27, 28, 29, 30]}}   # predicted from the population alone

model:
  definitions:
    clearance: CL*(WT/70)**0.75             # WT is a column of the table
    volume: V*WT/70
  equations:
    gut: -ka*gut
    C: (ka*gut - clearance*C)/volume
  parameters:
    ka: {guess: 1, population: lognormal}
    CL: {guess: 2, population: lognormal}
    V: {guess: 20, population: lognormal}
  correlated: [CL, V]
  derived: {half_life: log(2)*V/CL}
  doses: {state: gut, column: AMT}
  initial: {gut: 0, C: 0}
  observe: [C]

figures: {units: {t: h, C: mg/L}}
