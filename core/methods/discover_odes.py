"""Discovery in a table: the evolution and other sources propose, and the measurements decide."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hode.core.analysis.conclusion import Conclusion
from hode.core.config.discovery import Discovery
from hode.core.data.field import Field
from hode.core.expression.tree import names
from hode.core.inference.problem import Problem
from hode.core.laws.terms import Law
from hode.core.laws.tokens import named
from hode.core.methods.hidden_count import doubted_if_needless, is_better, may_lack_a_state
from hode.core.methods.interpolation import best_interpolation, with_interpolation
from hode.core.methods.latent_proposer import latent_proposers
from hode.core.methods.method import Method, OdeDiscovery
from hode.core.methods.ode_search import search_odes
from hode.core.methods.smoothing_proposers import smoothing_proposers
from hode.core.model.system import TIME
from hode.core.propose.evolution import repeats
from hode.core.propose.evolution.species import Evolved
from hode.core.propose.from_user import Candidates
from hode.core.propose.smoothed_series import MeasuredDerivatives, SmoothedSeries
from hode.core.propose.token_values import TokenValues, pointwise
from hode.core.search.trajectory_scorer import TrajectoryScorer
from hode.core.smoothing.filters import smoothed
from hode.core.tasks import Tasks

_COUNTS = ("no hidden state", "one hidden state", "two hidden states")


def discover_odes(
    method: Method,
    sizes: Sequence[tuple[Discovery, Problem]],
    derivatives: MeasuredDerivatives,
    candidates: Candidates,
    seed: int,
    tasks: Tasks,
) -> Conclusion:
    """Return the conclusion of a search for every equation of a table's variables.

    `sizes` has the problem with each number of hidden states that is to be tried, the fewest first.
    """
    discovery, problem = sizes[0][0], method.prepare(sizes[0][1], candidates)
    finding = method.finds_interpolation and not discovery.hidden
    kinds = best_interpolation(discovery, problem, derivatives, tasks) if finding else {}
    problem = with_interpolation(problem, derivatives, kinds)

    def searched(discovery: Discovery, problem: Problem) -> OdeDiscovery:
        series = SmoothedSeries(discovery, method.thin(problem))
        if discovery.hidden:  # the evolution needs every state
            runs, proposers, start = [], latent_proposers(discovery.rounds), method.thin(problem)
        else:
            runs, start = _evolve(method, series, derivatives, seed, tasks), series.problem
            proposers = smoothing_proposers(series, _laws(discovery, problem, runs), seed, tasks)
        scorer = TrajectoryScorer(start, tasks, problem)
        outcome = search_odes(scorer, proposers, candidates, discovery.rounds, discovery.time_limit)
        return OdeDiscovery(series, runs, *outcome, seed)

    found = searched(discovery, problem)
    for discovery, larger in sizes[1:]:
        if not may_lack_a_state(found):
            break
        tasks.note(f"Trying again with {' and '.join(discovery.hidden)} hidden")
        other = searched(discovery, replace(problem, model=larger.model))
        found = other if is_better(other, found) else found
    conclusion = method.report_odes(found)
    notes = [f"The data fit best with {name} interpolated as '{x}'." for name, x in kinds.items()]
    if sizes[0][0].hidden and conclusion.findings.verdict == "determined":
        conclusion = doubted_if_needless(conclusion, found)
    if sizes[1:]:
        notes.append(f"The data call for {_COUNTS[len(found.series.discovery.hidden)]}.")
    return conclusion.with_findings(interpolation=kinds, notes=(*conclusion.findings.notes, *notes))


def _evolve(
    method: Method, series: SmoothedSeries, measured: MeasuredDerivatives, seed: int, tasks: Tasks
) -> list[Evolved]:
    """Return the runs of the evolution on the smoothed series."""
    discovery, each = series.discovery, series.measured(measured)
    derivatives, smoothing, _, _ = discovery.differentiation
    if smoothing == "automatic":
        fields = series.smooth(measured, with_derivatives=derivatives == "weak")
    else:
        fields = [smoothed(discovery, field, seed) for field in each]
    experiment = np.repeat(np.arange(len(fields)), [len(field.times) for field in fields])
    origin = series.problem.origin
    each, fields = (
        [Field({TIME: one.times - origin}, one.arrays) for one in group] for group in (each, fields)
    )
    signals = TokenValues(discovery, _joined(discovery, fields))
    features = (
        partial(series.features, signals, experiment)
        if derivatives == "weak"
        else partial(pointwise, signals, seed)
    )
    field = _joined(discovery, each)
    return repeats.evolve_all(method.tokens(discovery, field), field, features, seed, tasks)


def _joined(discovery: Discovery, fields: Sequence[Field]) -> Field:
    """Return the experiments end to end, as one field.

    Each brings its derivatives, so that none is taken across a seam.
    """
    if len(fields) == 1:
        return fields[0]
    names = dict.fromkeys([*fields[0].arrays, *discovery.states, *discovery.rates])
    parts = [TokenValues(discovery, field) for field in fields]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in names}
    return Field({TIME: np.concatenate([field.times for field in fields])}, arrays)


def _laws(discovery: Discovery, problem: Problem, runs: Sequence[Evolved]) -> list[list[Law]]:
    """Return for each equation the laws that the evolution met and that are already explicit."""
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
