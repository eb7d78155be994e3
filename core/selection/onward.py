"""A search that goes on with other data: all rows, or other weights if the noise grows."""

from dataclasses import replace

import numpy as np

from hode.core.dynamics import system
from hode.core.fit.problem import Problem
from hode.core.fit.scatter import rescattered
from hode.core.fit.thinning import refined
from hode.core.selection.refit import Trial
from hode.core.selection.search import Pool, decide

_CARRIED_OVER = 40  # candidates
_REFINED = 12
_ABOVE_FLOOR = 100.0  # times: residuals that are noise, and not the solver's rounding


def on_all_rows(pool: Pool, problem: Problem) -> Pool:
    """The leaders of a search on a thinned record, refitted to the whole one."""
    if len(pool.problem.record.times) == len(problem.record.times):
        return pool
    leaders = pool.ranked()[:_REFINED]
    trials = [Trial(one.candidate, refined(one.fit, pool.problem, problem)) for one in leaders]
    return reweighted(decide(problem, trials, 0, pool.tasks), 0)


def reweighted(pool: Pool, rounds: int) -> Pool:
    """Without it, spurious terms would fit the stretches where the noise is largest."""
    problem, fit = pool.problem, pool.ranked()[0].fit
    model, record, rows = problem.model, problem.record, problem.mesh.rows
    if model.noise != "normal" or np.any(fit.noise < _ABOVE_FLOOR * problem.floor):
        return pool
    predicted = system.observe(model, problem.setting(fit), fit.nodes)[:, rows]
    if pool.redundancy > 1 or not (other := rescattered(record, predicted.T)):
        return pool
    return decide(replace(problem, record=other), pool.ranked()[:_CARRIED_OVER], rounds, pool.tasks)
