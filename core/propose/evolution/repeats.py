"""Independent runs of the evolution."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hode.core.data.field import Field
from hode.core.inference.pde_domain import PdeDomain
from hode.core.laws.explicit import solve_system
from hode.core.laws.relations import System, pareto_front
from hode.core.laws.tokens import Tokens
from hode.core.model.noise import NORMAL
from hode.core.propose.evolution import species
from hode.core.propose.evolution.regression import Features
from hode.core.propose.evolution.species import Evolved
from hode.core.smoothing.filtered_field import FilteredField
from hode.core.solvers.method_of_lines import Accuracy
from hode.core.tasks import Tasks

MakeFeatures = Callable[[], Features]  # each run has its own, so that none depends on another

_EFFORT = Accuracy(accuracy=4, tolerance=1e-4, work=1.5e7)  # for each individual
_FAR = 2.0  # the cap on the distance of a system that can be solved


def evolve_all(
    tokens: Tokens, field: Field, features: MakeFeatures, seed: int, tasks: Tasks
) -> list[Evolved]:
    """Return the result of each independent run of the evolution."""
    discovery, distance = tokens.discovery, None
    if discovery.evolution.error == "solution":
        filtered = FilteredField(field, dict.fromkeys(field.names, NORMAL), tasks)
        distance = partial(_distance, PdeDomain(discovery, filtered, {}))

    def run(index: int) -> Evolved:
        return species.evolve(tokens, features(), distance, [seed, index])

    repeats = discovery.evolution.repeats
    shared = field.space and discovery.differentiation.derivatives == "weak"  # a cache of columns
    return tasks("Evolving systems", run, range(repeats), portable=repeats > 1 and not shared)


def merged_front(runs: Sequence[Evolved]) -> list[System]:
    """Return the Pareto front of the systems of all runs."""
    return pareto_front(system for run in runs for system in run.pareto_set)


def _distance(domain: PdeDomain, system: System) -> list[float]:
    """Return each variable's distance from the system's solution, as a share of its spread.

    A system that cannot be solved comes behind all that can, in the order of its residuals.
    """
    explicit, field = solve_system(domain.discovery, system), domain.field
    if not explicit.implicit:
        rates = explicit.of_states(domain.discovery)
        states, failure = domain.solve(rates, domain.first, field.times, _EFFORT)
        if not failure:
            pairs = ((field.arrays[name], values) for name, values in states.items())
            return [
                min(float(np.sqrt(np.mean((a - b) ** 2)) / (a.std() or 1.0)), _FAR)
                for a, b in pairs
            ]
    return [_FAR + relation.error for relation in system]
