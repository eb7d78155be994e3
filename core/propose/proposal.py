"""A candidate on its way to a refit."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hode.core.inference.problem import Fit
from hode.core.laws.terms import Candidate, Structure, all_terms, structure


@dataclass(frozen=True, eq=False)
class Proposal:
    """A candidate, and the fit from which it starts. The numbers of its law do not count."""

    candidate: Candidate
    fit: Fit
    entered: bool = field(default=False, kw_only=True)  # by the user, so it is always ranked

    @cached_property
    def structure(self) -> Structure:
        """The shapes of the candidate's terms."""
        return structure(self.candidate)

    @cached_property
    def variant(self) -> Hashable:
        """The structure, and which of its coefficients are held at which sign."""
        return self.structure, tuple(t.unit and t.coefficient for t in all_terms(self.candidate))

    def with_numbers(self, numbers: np.ndarray) -> "Proposal":
        """Return the proposal with these numbers in its candidate, in the order of its terms."""
        rest = iter(numbers)
        laws = (tuple(term.with_numbers(rest) for term in law) for law in self.candidate)
        return Proposal(tuple(laws), self.fit, entered=self.entered)

    def freed(self) -> "Proposal":
        """Return the proposal with no coefficient held at 1 or -1."""
        laws = (tuple(term._replace(unit=False) for term in law) for law in self.candidate)
        return Proposal(tuple(laws), self.fit, entered=self.entered)
