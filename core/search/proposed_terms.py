"""The functions that proposals have held, which moves can then combine with any other terms."""

from collections.abc import Iterable

from hode.core.laws.terms import Shape, Term, is_polynomial
from hode.core.propose.proposal import Proposal

_MOST = 100  # for each unknown


class ProposedTerms:
    """For each unknown, the first proposed term of each shape that is no monomial."""

    def __init__(self, unknowns: int) -> None:
        self._terms: list[dict[Shape, Term]] = [{} for _ in range(unknowns)]

    def add(self, proposals: Iterable[Proposal]) -> None:
        """Note the terms of these proposals, which come best first."""
        for proposal in proposals:
            for known, law in zip(self._terms, proposal.candidate, strict=True):
                for term in law:
                    if len(known) < _MOST and not is_polynomial([term]):
                        known.setdefault(term.shape, term)

    def terms(self) -> list[list[Term]]:
        """Return the terms of each unknown."""
        return [list(known.values()) for known in self._terms]
