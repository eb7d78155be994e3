"""How each external variable of `discover` is best interpolated between its samples.

At ten samples a period, the wrong interpolation leaves a misfit that exotic terms would then mend.
So each kind gets a quick search of its own, before the real one.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from hode.core.config.discovery import Discovery
from hode.core.data.signal import INTERPOLATIONS, interpolated
from hode.core.inference.problem import Problem
from hode.core.inference.thinning import thinned
from hode.core.propose.reference import combine
from hode.core.propose.smoothed_series import MeasuredDerivatives, SmoothedSeries
from hode.core.propose.sparse_laws import tuned_laws
from hode.core.search.evidence import Evidence
from hode.core.search.misfit import CLEAR
from hode.core.search.refit import SCREEN, SEARCH, refit
from hode.core.tasks import Tasks

_TRIED = 3  # systems under each kind


def best_interpolation(
    discovery: Discovery, problem: Problem, samples: MeasuredDerivatives, tasks: Tasks
) -> dict[str, str]:
    """Return the kinds that clearly fit better than those which the samples alone suggested."""
    found: dict[str, str] = {}
    free = [name for name in discovery.external if name not in dict(discovery.interpolation)]
    for name in free:
        present = with_interpolation(problem, samples, found)
        others = {
            kind: with_interpolation(present, samples, {name: kind}) for kind in INTERPOLATIONS
        }
        others = {kind: one for kind, one in others.items() if _differs(one, present)}
        label, work = f"Interpolating {name}", partial(_evidence, discovery)
        before, *after = tasks(label, work, [present, *others.values()]) if others else [None]
        if fitted := {kind: one for kind, one in zip(others, after, strict=True) if one}:
            inflation = min(fitted.values(), key=Evidence.score).variance_inflation
            kind = min(fitted, key=lambda kind: fitted[kind].score(inflation))
            if not before or fitted[kind].score(inflation) < before.score(inflation) - CLEAR:
                found[name] = kind
    return found


def with_interpolation(
    problem: Problem, samples: MeasuredDerivatives, kinds: Mapping[str, str]
) -> Problem:
    """Return the problem with some inputs interpolated otherwise."""
    experiments = []
    for experiment, series in zip(problem.record.experiments, samples, strict=True):
        signals = dict(zip(problem.model.exogenous, experiment.exogenous, strict=True))
        signals |= {name: interpolated(*series[name], kind) for name, kind in kinds.items()}
        experiments.append(replace(experiment, exogenous=tuple(signals.values())))
    return replace(problem, record=replace(problem.record, experiments=tuple(experiments)))


def _differs(one: Problem, other: Problem) -> bool:
    """Whether the inputs of two problems differ anywhere between the rows."""
    pairs = zip(one.record, other.record.experiments, strict=True)
    return any(
        not np.allclose(
            part.experiments[0].cubics(part.times), experiment.cubics(part.times), 1e-9, 0
        )
        for part, experiment in pairs
    )


def _evidence(discovery: Discovery, problem: Problem) -> Evidence | None:
    """Return the evidence for the best of a few systems from the library, if any can be fitted."""
    problem = thinned(problem)
    series = SmoothedSeries(discovery, problem)
    ranked = [sorted(tuned_laws(one), key=one.length)[:_TRIED] for one in series.regressions()]
    proposals = combine(series.reference, ranked)[-_TRIED:]
    refits = filter(None, (refit(problem, (*SCREEN, *SEARCH), one) for one in proposals))
    return min((one.evidence for one in refits), key=Evidence.score, default=None)
