"""MOEA/DD (Li, Deb, Zhang and Kwong, 2015): many objectives, by dominance and decomposition.

Weight vectors on the unit simplex divide the space of objectives into sectors. Parents mostly come
from neighbouring sectors. Each offspring joins the population and one individual leaves, chosen by
its non-domination level, the crowding of its sector and its PBI value.
"""

from collections.abc import Hashable, Iterator
from itertools import combinations, count
from math import comb
from typing import Generic, Protocol, TypeVar

import numpy as np

Genome = TypeVar("Genome")

# The values of the publication, except that its 20 neighbours shrink with a small population.
_LOCAL_MATING = 0.9  # the chance that parents come from neighbouring sectors
_PBI_PENALTY = 5.0
_NEIGHBOURS = 20
_NEIGHBOUR_SHARE = 0.25  # of the population
_INNER_LAYER = 0.5  # the factor by which the second layer of weight vectors is shrunk
_MOST_ATTEMPTS = 12  # at an individual that the population does not hold yet


class Species(Protocol[Genome]):
    """The genetic operators and the objectives that MOEA/DD needs for a kind of genome."""

    def draw(self, rng: np.random.Generator) -> Genome:
        """Return a random genome."""

    def cross(self, one: Genome, other: Genome, rng: np.random.Generator) -> list[Genome]:
        """Return the offspring of two parents."""

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """Return a mutant of the genome."""

    def identity(self, genome: Genome) -> Hashable:
        """Return a key that is equal for duplicates."""

    def objectives(self, genome: Genome) -> np.ndarray:
        """Return the objectives to minimise, which should have ranges of like size."""


def simplex_lattice(objectives: int, divisions: int) -> np.ndarray:
    """Return Das and Dennis's points: all that sum to 1 in steps of 1/`divisions`."""
    places = divisions + objectives - 1
    bars = np.array([(-1, *c, places) for c in combinations(range(places), objectives - 1)])
    return (np.diff(bars) - 1) / divisions


def weight_vectors(objectives: int, size: int) -> np.ndarray:
    """Return `size` weight vectors, spread evenly over the unit simplex.

    A lattice with no inner point gets a second, shrunk layer.
    """
    divisions = next(h for h in count(1) if comb(h + objectives - 1, h) >= size)
    points = simplex_lattice(objectives, divisions)
    if len(points) == size:
        return points
    if divisions < objectives:
        points = np.vstack([points, _INNER_LAYER * points + (1 - _INNER_LAYER) / objectives])
    chosen = [int(np.argmin(points.var(axis=1)))]
    gaps = np.full(len(points), np.inf)
    while len(chosen) < size:
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
        chosen.append(int(np.argmax(gaps)))
    return points[chosen]


def levels(objectives: np.ndarray) -> np.ndarray:
    """Return each row's non-domination level, from 0."""
    columns = objectives.T.copy()  # reducing over the first axis is several times as fast
    no_worse = (columns[:, :, None] <= columns[:, None]).all(axis=0)
    dominates = no_worse & ~no_worse.T
    level, waiting = np.zeros(len(objectives), int), np.ones(len(objectives), bool)
    while (waiting := waiting @ dominates).any():
        level += waiting
    return level


def pbi(shifted: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return each row's penalty-based boundary intersection, along its direction of length 1."""
    along = (shifted * directions).sum(axis=1)
    return along + _PBI_PENALTY * np.linalg.norm(shifted - along[:, None] * directions, axis=1)


def worst_member(level: np.ndarray, sector: np.ndarray, value: np.ndarray) -> int:
    """Return the index of the individual that leaves, from all levels, sectors and PBI values.

    It is the worst of the last level in its most crowded sector. One that is alone in its sector
    is spared, and the worst of the most crowded sector of all leaves in its place.
    """
    crowding, total = np.bincount(sector)[sector], np.bincount(sector, value)[sector]
    last = level == level.max()
    among = np.flatnonzero(last) if crowding[last].max() > 1 else np.arange(len(level))
    keys = (value, level, sector, total, crowding)
    return int(among[np.lexsort([key[among] for key in keys])[-1]])


class Population(Generic[Genome]):
    """The population of MOEA/DD.

    One individual for each weight vector, unless the species has fewer distinct ones.
    """

    def __init__(self, species: Species[Genome], size: int, rng: np.random.Generator) -> None:
        self.species, self.rng = species, rng
        distinct: dict[Hashable, Genome] = {}
        for _ in range(_MOST_ATTEMPTS * size):
            if len(distinct) < size:
                genome = species.draw(rng)
                distinct.setdefault(species.identity(genome), genome)
        self.identities, self.genomes = list(distinct), list(distinct.values())
        self.objectives = np.array([species.objectives(genome) for genome in self.genomes])
        self.ideal = self.objectives.min(axis=0)
        weights = weight_vectors(len(self.ideal), size)
        self.directions = weights / np.linalg.norm(weights, axis=1, keepdims=True)
        nearest = np.argsort(np.linalg.norm(weights[:, None] - weights, axis=2), kind="stable")
        self.neighbours = nearest[:, : min(_NEIGHBOURS, max(3, round(_NEIGHBOUR_SHARE * size)))]
        self.sectors = rng.permutation(size)[: len(self.genomes)]

    def iterate(self) -> None:
        """Run one generation: one mating for each sector."""
        for neighbourhood in self.neighbours:
            one, other = self._parents(neighbourhood)
            for child in self.species.cross(one, other, self.rng):
                for genome in self._mutants(child):
                    if (identity := self.species.identity(genome)) not in self.identities:
                        self._admit(genome, identity)
                        break

    def pareto_set(self) -> list[Genome]:
        """Return the genomes that no other dominates."""
        return [self.genomes[i] for i in np.flatnonzero(levels(self.objectives) == 0)]

    def _parents(self, neighbourhood: np.ndarray) -> list[Genome]:
        """Return two random parents, usually from the neighbouring sectors."""
        local = np.flatnonzero((self.sectors[:, None] == neighbourhood).any(axis=1))
        if len(local) < 2 or self.rng.random() >= _LOCAL_MATING:
            local = np.arange(len(self.genomes))
        order = self.rng.permutation(local)
        return [self.genomes[order[i % len(order)]] for i in range(2)]

    def _mutants(self, genome: Genome) -> Iterator[Genome]:
        """Yield a limited number of mutants, each a mutation of the one before."""
        for _ in range(_MOST_ATTEMPTS):
            yield (genome := self.species.mutate(genome, self.rng))

    def _admit(self, genome: Genome, identity: Hashable) -> None:
        """Add a genome, and remove the `leaver` if the population is then too large."""
        point = self.species.objectives(genome)
        self.ideal = np.minimum(self.ideal, point)
        self.genomes.append(genome)
        self.identities.append(identity)
        self.objectives = np.concatenate([self.objectives, point[None]])
        self.sectors = np.append(self.sectors, (self.directions @ (point - self.ideal)).argmax())
        if len(self.genomes) > len(self.directions):
            value = pbi(self.objectives - self.ideal, self.directions[self.sectors])
            out = worst_member(levels(self.objectives), self.sectors, value)
            del self.genomes[out], self.identities[out]
            stays = np.arange(len(value)) != out
            self.objectives, self.sectors = self.objectives[stays], self.sectors[stays]
