"""The search of Maslyaev and Hvatov: MOEA/DD over systems of equations."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from hode.core.laws.relations import Relation, System, system_complexity, system_error
from hode.core.laws.tokens import Tokens
from hode.core.propose.evolution.genetics import Chromosome, Equation, Genetics
from hode.core.propose.evolution.moeadd import Population
from hode.core.propose.evolution.regression import Features

Distance = Callable[[System], Sequence[float]]  # of each variable from the solved system

_DECADES = 4.0  # of the error, that weigh as much as the whole range of complexity


class Evolved(NamedTuple):
    """The result of one run of the evolution."""

    pareto_set: list[System]  # in the complexity and the error of every equation
    met: list[list[Relation]]  # for each variable, the closest equation of each complexity


class SystemSpecies(Genetics):
    """Systems of equations as a `Species`, with two objectives for each equation."""

    def __init__(self, tokens: Tokens, features: Features, distance: Distance | None) -> None:
        super().__init__(tokens)
        self.features, self.distance = features, distance
        self.closest: list[dict[int, Relation]] = [{} for _ in tokens.anchors]
        self._relations: list[dict[Equation, Relation]] = [{} for _ in tokens.anchors]
        self._distances: dict[Hashable, Sequence[float]] = {}

    def identity(self, chromosome: Chromosome) -> Hashable:
        """Return the active terms of each equation, which duplicates share."""
        return tuple(frozenset(relation.products) for relation in self._regressed(chromosome))

    def system(self, chromosome: Chromosome) -> System:
        """Return the system that a chromosome encodes, with the error of each equation.

        An equation that only repeats an earlier one says nothing of its own variable.
        """
        system = self._regressed(chromosome)
        shapes = [relation.shapes for relation in system]
        system = tuple(
            relation._replace(error=1.0) if shapes[index] in shapes[:index] else relation
            for index, relation in enumerate(system)
        )
        if self.distance is None:
            return system
        if (key := self.identity(chromosome)) not in self._distances:
            self._distances[key] = self.distance(system)
        pairs = zip(system, self._distances[key], strict=True)
        return tuple(relation._replace(error=value) for relation, value in pairs)

    def objectives(self, chromosome: Chromosome) -> np.ndarray:
        """Return the complexity and the log error of each equation.

        They are rescaled, which changes the sectors but not who dominates whom.
        """
        longest = self.evolution.terms * (1 + self.evolution.factors) / 2
        return np.array(
            [
                (relation.complexity / longest, math.log10(relation.error + 1e-16) / _DECADES)
                for relation in self.system(chromosome)
            ]
        ).ravel()

    def _regressed(self, chromosome: Chromosome) -> System:
        """Return the regression of each equation, and record the closest of each complexity."""
        system = []
        for equation, known, closest in zip(chromosome, self._relations, self.closest, strict=True):
            if (relation := known.get(equation)) is None:
                (lead, *others), sparsity = equation
                relation = known[equation] = self.features.regress(lead, others, sparsity)
                if relation.error < closest.setdefault(size := relation.complexity, relation).error:
                    closest[size] = relation
            system.append(relation)
        return tuple(system)


def evolve(
    tokens: Tokens, features: Features, distance: Distance | None, seed: Sequence[int]
) -> Evolved:
    """Return the result of one run of MOEA/DD.

    Without a `distance`, the error is the residual's.
    """
    species = SystemSpecies(tokens, features, distance)
    population = Population(species, species.evolution.population, np.random.default_rng(seed))
    for _ in range(species.evolution.iterations):
        population.iterate()
    pareto_set = [species.system(chromosome) for chromosome in population.pareto_set()]
    pareto_set.sort(key=lambda system: (system_complexity(system), system_error(system)))
    return Evolved(pareto_set, [list(closest.values()) for closest in species.closest])
