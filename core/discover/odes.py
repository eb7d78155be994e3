"""Discovery in a table: the evolution and other sources propose, and the measurements decide."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from hode.core.config.discovery import Discovery
from hode.core.config.model import Input, Model
from hode.core.discover import evolution, repeats
from hode.core.discover.choice import choose
from hode.core.discover.evolution import Evolved, System
from hode.core.discover.features import Relation
from hode.core.discover.series import Given, Series
from hode.core.discover.signals import Signals, pointwise
from hode.core.discover.smoothing import smoothed
from hode.core.discover.solved import describe_front, describe_objectives, solve_system
from hode.core.discover.tokens import named
from hode.core.errors import ComputationError
from hode.core.expression.tree import names
from hode.core.fit.problem import Problem
from hode.core.fit.scales import roughness
from hode.core.fit.tasks import Tasks
from hode.core.propose.algebra import expand
from hode.core.propose.terms import Candidate, Law, spell
from hode.core.selection.answer import Conclusion, conclude
from hode.core.selection.audit import audited
from hode.core.selection.ranking import rank
from hode.core.selection.refit import SEARCH, Refit, Trial, refit
from hode.core.selection.verdict import judge

_SMOOTH = 1e-3  # of its spread: the roughness up to which an input is a spline, which could ring
_STEPPED = 0.5  # of its samples equal the one before, where an input is held between them


def with_inputs(discovery: Discovery, model: Model, given: Given) -> Model:
    inputs = []
    for name in discovery.external:
        times, values = given[name]
        smooth = roughness(times, values) <= _SMOOTH * values.std()
        pieces = (CubicSpline if smooth else PchipInterpolator)(times, values).c
        if not smooth and np.mean(np.diff(values) == 0) > _STEPPED:
            pieces = np.outer([0, 0, 0, 1], values[:-1])
        inputs.append(Input(name, tuple(times.tolist()), tuple(map(tuple, pieces.tolist()))))
    return replace(model, inputs=tuple(inputs))


def discover_table(
    discovery: Discovery, problem: Problem, given: Given, seed: int, tasks: Tasks
) -> Conclusion:
    series = Series(discovery, problem)
    runs = _evolve(series, given, seed, tasks)
    pool = choose(series, _laws(discovery, problem, runs), seed, tasks)
    problem = pool.problem
    ranking = rank(problem, pool.ranked(), pool.redundancy, tasks)
    if discovery.by_paper:
        front = repeats.merged_front(runs)
        chosen, trial = _favourite(series, problem, [front, *(r.pareto_set for r in runs)], tasks)
        trees = [spell(law, problem.model.argument_names) for law in trial.candidate]
        conclusion = audited(problem, trees, trial, ranking)
    else:
        refits = {r.structure: r for r in (*pool.ranked(), *(f.refit for f in ranking.finalists))}
        front = evolution.front(_as_system(discovery, problem, r) for r in refits.values())
        chosen = _as_system(discovery, problem, ranking.finalists[0].refit)
        conclusion = conclude(problem, ranking, judge(problem, ranking, None), seed, tasks)
    answer: dict[str, Any] = conclusion.answer
    answer |= describe_objectives(chosen)
    answer |= {"front": describe_front(discovery, front)} | repeats.describe(discovery, runs)
    return conclusion


def _evolve(series: Series, given: Given, seed: int, tasks: Tasks) -> list[Evolved]:
    discovery, measured = series.discovery, series.measured(given)
    derivatives, smoothing, _, _ = discovery.differentiation
    if smoothing == "automatic":
        field = series.smooth(given, with_derivatives=derivatives == "weak")
    else:
        field = smoothed(discovery, measured, seed)
    signals = Signals(discovery, field)
    features = (
        partial(series.features, signals)
        if derivatives == "weak"
        else partial(pointwise, signals, seed)
    )
    return repeats.evolve_all(discovery, measured, features, seed, tasks)


def _explicit(discovery: Discovery, system: System) -> Candidate | None:
    rates, implicit = solve_system(discovery, system)
    laws = [expand(tree) for tree in rates.values()]
    return None if implicit or None in laws else tuple(law or () for law in laws)


def _laws(discovery: Discovery, problem: Problem, runs: Sequence[Evolved]) -> list[list[Law]]:
    """For each equation, those that the evolution met and that are explicit as they stand."""
    allowed = set(problem.model.argument_names)
    return [
        [
            relation.law
            for run in runs
            for relation in run.met[index]
            if relation.lead == named(rate)
            and all(set(names(t.expression())) <= allowed for t in relation.law)
        ]
        for index, rate in enumerate(discovery.rates)
    ]


def _favourite(
    series: Series, problem: Problem, groups: Sequence[Sequence[System]], tasks: Tasks
) -> tuple[System, Trial]:
    """The system that a refit favours, as it stands, from the first group with an explicit one."""
    for group in groups:
        candidates = {system: _explicit(series.discovery, system) for system in group}
        trials = {s: Trial(c, series.reference.fit) for s, c in candidates.items() if c is not None}
        refits = tasks("Refitting the front", partial(refit, problem, SEARCH), [*trials.values()])
        scores = [one.evidence.score() if one else math.inf for one in refits]
        if trials:
            return list(trials.items())[int(np.argmin(scores))]
    raise ComputationError(
        "no system of the Pareto set can be solved for its time derivatives; "
        "raise discover.iterations, or use method: default"
    )


def _as_system(discovery: Discovery, problem: Problem, fitted: Refit) -> System:
    """An equation's error is its variable's distance from the solution, over its spread."""
    observed = list(dict(problem.model.observed))
    errors = (fitted.fit.noise / problem.spread)[[observed.index(v) for v in discovery.variables]]
    return tuple(map(Relation, map(named, discovery.rates), fitted.candidate, errors.tolist()))
