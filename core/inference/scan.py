"""A scan over the estimates that say where something happens: thresholds, times and lags.

The likelihood has a narrow valley along each of them, and is flat wherever a switch does not trip.
No factor on a guess finds that valley, but the values that can matter follow from the data.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hode.core.expression.evaluate import evaluate
from hode.core.expression.switches import switching_functions
from hode.core.expression.tree import Expr, names
from hode.core.inference.multiple_shooting import Round, Shooting
from hode.core.inference.problem import Fit
from hode.core.model import equations
from hode.core.model.parameters import Estimate, Parameters
from hode.core.model.system import Model
from hode.core.solvers.adaptive import unknowns_at

_STARTS = 24  # for each estimate
_ROUND = Round(10, 8, 0.1)  # from each, with gaps so open that the nodes stay near the data
_SUBSTEPS = 4  # the most, which tell one valley from another
_LONGEST_LAG = 0.5  # of an experiment's length
_GAIN = 0.02  # the share of the merit by which another valley must be lower
_NUDGE = 1e-3  # of an estimate's size


class _Trial(NamedTuple):
    """A short fit, with its merit in each experiment, or as a whole."""

    fit: Fit
    merits: np.ndarray


def placing(model: Model) -> list[Estimate]:
    """Return the estimates in a switching function or in a lag."""
    lags = (delay.lag for delay in model.delays)
    used = {name for formula in (*_functions(model), *lags) for name in names(formula)}
    return [estimate for estimate in model.estimated if estimate.name in used]


def scanned(shooting: Shooting, fit: Fit, estimates: Sequence[Estimate]) -> Fit | None:
    """Return a start in a lower valley than that of a fit, if there is one along some estimates."""
    shooting = shooting._replace(logarithmic=False)
    fit = fit._replace(substeps=min(fit.substeps or _SUBSTEPS, _SUBSTEPS))
    best = first = _trial(shooting, fit, False)
    for estimate in estimates:
        trial = _trial(shooting, _along(shooting, best.fit, estimate), False)
        best = trial if trial.merits < (1 - _GAIN) * best.merits else best
    return None if best is first else best.fit


def _along(shooting: Shooting, fit: Fit, estimate: Estimate) -> Fit:
    """Return the best of the short fits from many values of one estimate.

    Each experiment chooses a value of its own for itself, while what they share is held. Where the
    fits do not move the estimate, which then has no slope, the scan closes in on the best start.
    """
    problem = shooting.problem
    each = estimate in problem.model.per_experiment
    entries = problem.space.filled(lambda e: e == estimate, 0 * fit.parameters.law).flat > 0
    if each:
        common = np.arange(len(entries)) < fit.parameters.common_size
        shooting = shooting._replace(frozen=fit.parameters.with_flat(common))
    values = _values(shooting, fit, estimate, each)
    while True:
        picks = np.array([np.linspace(0, len(x) - 1, _STARTS).round() for x in values], int)
        picks = np.unique(picks, axis=1)
        starts = np.array([x[own] for x, own in zip(values, picks, strict=True)])
        trials = [_trial(shooting, _with(fit, entries, start), each) for start in starts.T]
        best = np.argmin([trial.merits for trial in trials], axis=0)
        found = _joined(shooting, [trials[k].fit for k in best])
        moved = found.parameters.flat[entries] != starts[np.arange(len(best)), best]
        if moved.any() or max(map(len, values)) <= _STARTS:
            return found
        around = zip(values, picks, best, strict=True)
        values = [x[own[max(k - 1, 0)] : own[k : k + 2][-1] + 1] for x, own, k in around]


def _trial(shooting: Shooting, fit: Fit, each: bool) -> _Trial:
    """Return the short fit from a start, with the merit of `each` experiment or of all."""
    fit, found, _ = shooting.run(fit, _ROUND)
    squares = np.sum(found.whitened[..., 0] ** 2, axis=1)
    merits = np.bincount(shooting.problem.mesh.experiment, squares) if each else [found.merit]
    return _Trial(fit, np.where(np.isfinite(found.merit), merits, np.inf))


def _with(fit: Fit, entries: np.ndarray, values: np.ndarray) -> Fit:
    """Return a fit with other values in some entries of its flat parameters."""
    flat = fit.parameters.flat
    flat[entries] = values
    return fit._replace(parameters=fit.parameters.with_flat(flat))


def _joined(shooting: Shooting, fits: list[Fit]) -> Fit:
    """Return the only fit, or else one that has each experiment from the fit in its place."""
    if len(fits) == 1:
        return fits[0]
    experiment = shooting.problem.mesh.experiment
    own = np.column_stack([fit.parameters.per_experiment[:, e] for e, fit in enumerate(fits)])
    nodes = np.hstack([fit.nodes[:, experiment == e] for e, fit in enumerate(fits)])
    shared, law, _ = fits[0].parameters
    return fits[0]._replace(parameters=Parameters(shared, law, own), nodes=nodes)


def _values(shooting: Shooting, fit: Fit, estimate: Estimate, each: bool) -> list[np.ndarray]:
    """Return the values of an estimate that are worth a start, for `each` experiment or for all.

    They lie between those at which something happens just at a node.
    """
    problem = shooting.problem
    roots = np.vstack(list(_roots(shooting, fit, estimate)))
    now = problem.conditions(fit).estimates[problem.model.estimated.index(estimate)]
    groups = problem.mesh.experiment * each
    values = []
    for nodes in (groups == group for group in np.unique(groups)):
        edges = roots[:, nodes][np.isfinite(roots[:, nodes])]
        edges = np.unique(np.clip(edges, estimate.lower, estimate.upper))
        values.append((edges[1:] + edges[:-1]) / 2 if len(edges) > 1 else now[nodes][:1])
    return values


def _roots(shooting: Shooting, fit: Fit, estimate: Estimate) -> Iterator[np.ndarray]:
    """Yield for each switch the value of an estimate that trips it at each node, by a secant.

    For a lag, these values make it run from a part of the shortest interval to the longest lag.
    """
    problem, model, mesh = shooting.problem, shooting.problem.model, shooting.problem.mesh
    at = problem.conditions(fit)
    unknowns = unknowns_at(model, shooting.law, fit.parameters.law, at, fit.nodes)
    scope = equations.named_values(model, at, fit.nodes, unknowns)
    now = scope[estimate.name]
    nudge = _NUDGE * problem.typical_sizes(fit).of_experiment(0)[model.estimated.index(estimate)]

    @np.errstate(all="ignore")
    def solved(formula: Expr, target: np.ndarray | float) -> np.ndarray:
        here, there = (evaluate(formula, scope | {estimate.name: x}) for x in (now, now + nudge))
        return now + (target - here) * nudge / np.subtract(there, here)

    yield from (solved(function, 0.0) for function in _functions(model))
    lengths = (problem.record.ends - problem.record.starts)[mesh.experiment]
    shortest = mesh.length[mesh.length > 0].min() / 2
    lags = np.geomspace(shortest, np.maximum(_LONGEST_LAG * lengths, shortest), _STARTS)
    yield from (solved(delay.lag, lags) for delay in model.delays)


def _functions(model: Model) -> list[Expr]:
    """Return the switching functions of the equations, the observed formulas and the arguments."""
    formulas = (formula for _, formula in (*model.observed, *model.arguments))
    return list(dict.fromkeys(switching_functions([*model.equations, *formulas])))
