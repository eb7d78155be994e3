"""A method as a choice of parts, and what each stage hands to those parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from hode.core.analysis.conclusion import Conclusion
from hode.core.analysis.field_conclusion import FieldRanking
from hode.core.config.discovery import Discovery
from hode.core.findings.fit import Findings
from hode.core.inference.member import Member
from hode.core.inference.problem import Problem
from hode.core.laws.tokens import Tokens
from hode.core.propose import native
from hode.core.propose.evolution.species import Evolved
from hode.core.propose.from_user import Candidates
from hode.core.propose.front import Engine
from hode.core.propose.reference import Reference
from hode.core.search.ranking import Ranking
from hode.core.search.search import Proposers
from hode.core.search.trajectory_scorer import TrajectoryScorer
from hode.core.solvers.network import Architecture
from hode.core.tasks import Tasks

if TYPE_CHECKING:  # it imports SciPy's splines
    from hode.core.propose.smoothed_series import SmoothedSeries

Trainer = Callable[[Problem, Architecture, Mapping[str, Any], int, int, Member | None], Member]
SearchOutcome = Callable[[], tuple[Problem, Ranking]]  # runs the search


@dataclass(frozen=True)
class LearnedRates:
    """What the networks of an ensemble learned, ready to be regressed on."""

    problem: Problem  # that they were trained on
    members: Mapping[int, Reference]
    misses: np.ndarray  # the RMS residual of each quantity
    pysr: Engine | None  # in place of the native engine
    rounds: int
    seed: int
    tasks: Tasks

    @property
    def engine(self) -> Engine:
        """The engine of symbolic regression."""
        return self.pysr or partial(native.fronts, self.tasks)


class Distiller(Protocol):
    """The part of a method that turns learned rates into proposals, and reports the outcome."""

    def __init__(self, rates: LearnedRates) -> None: ...

    @property
    def proposers(self) -> Proposers[TrajectoryScorer]:
        """The sources of candidates."""

    def conclude(self, outcome: SearchOutcome) -> Conclusion:
        """Run the search, and choose what to report."""


class OdeDiscovery(NamedTuple):
    """The state of `discover` on a table, once the search has ended."""

    series: SmoothedSeries
    runs: Sequence[Evolved]
    scorer: TrajectoryScorer
    ranking: Ranking
    seed: int


class Method(NamedTuple):
    """The parts in which methods differ. Every stage is the same for all of them."""

    prepare: Callable[[Problem, Candidates], Problem]  # the problem that every stage works on
    thin: Callable[[Problem], Problem]  # the record that training and the search start on
    normalised_networks: bool
    train: Trainer  # one member, from its settings, the seed, its index, and any lead
    drop_poor_members: bool
    distiller: type[Distiller]
    finds_interpolation: bool  # of external variables, or else takes it from their samples alone
    tokens: type[Tokens]  # of the evolution
    report_odes: Callable[[OdeDiscovery], Conclusion]
    report_pdes: Callable[[Discovery, FieldRanking, Sequence[Evolved]], Findings]
