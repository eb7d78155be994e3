"""Which candidates say nothing that a better one does not, and conserved quantities behind that."""

from itertools import combinations_with_replacement
from math import comb

import numpy as np

from hode.core.dynamics import system
from hode.core.expression.tidy import total
from hode.core.expression.tree import Expr, Name
from hode.core.fit.problem import Problem
from hode.core.propose.terms import Factor, Law, term
from hode.core.selection.refit import Refit

_POINTS = 400
_MOST_MONOMIALS = 120  # in a conserved quantity's search
_EXACT = 1e-7  # relative
_ALIKE = 0.03  # relative: laws that differ by more are rivals, even if one contains the other
_MARGIN = 0.3  # of its range, by which the points go beyond each state's course
_INSIGNIFICANT = 2.0  # nats gained for each further number


class Equivalence:
    """Compares laws at random states around the winner's course, on and off its level sets."""

    def __init__(self, problem: Problem, winner: Refit) -> None:
        self.problem, self.winner = problem, winner
        self.estimates = system.split(problem.model, winner.fit.theta)[0]
        self.used = False  # whether any merger needed a conserved quantity
        rng, nodes = np.random.default_rng(0), winner.fit.nodes
        low, high = nodes.min(axis=1, keepdims=True), nodes.max(axis=1, keepdims=True)
        margin = _MARGIN * np.maximum(high - low, 0.1 * winner.fit.sizes[:, None])
        low, high = (
            np.where(low > 0, np.maximum(low - margin, low / 2), low - margin),
            high + margin,
        )
        self.sizes = np.maximum(np.abs(low), np.abs(high))
        self.times = rng.uniform(problem.mesh.time[0], problem.mesh.time[-1], _POINTS)
        anywhere = rng.uniform(low, high, (len(nodes), _POINTS))
        n = len(nodes)
        degree = max(d for d in (1, 2, 3) if d == 1 or comb(n + d, d) <= _MOST_MONOMIALS)
        monomials = (
            m for d in range(degree) for m in combinations_with_replacement(range(n), d + 1)
        )
        self.powers = np.array([np.bincount(m, minlength=n) for m in monomials])
        self.integrals = self._first_integrals(anywhere)
        self.anywhere = self._arguments(anywhere)
        self.level = self._arguments(self._project(anywhere)) if self.integrals else None

    def conserved(self) -> list[Expr]:
        """The winner's polynomial first integrals, in the user's units."""
        states, quantities = self.problem.model.states, []
        for weights in self.integrals:
            weights = weights / np.prod(self.sizes.T**self.powers, axis=1)
            weights /= weights[np.flatnonzero(weights)[0]]
            terms = [
                term(
                    [
                        Factor(Name(s))
                        for s, k in zip(states, powers, strict=True)
                        for _ in range(k)
                    ],
                    float(f"{weight:.6g}"),
                )
                for weight, powers in zip(weights, self.powers, strict=True)
            ]
            quantities.append(total(t.expression() for t in terms))
        return quantities

    def adds_nothing(self, rival: Refit, better: Refit, redundancy: float) -> bool:
        """Whether the rival can express the better laws, all but does, and gains nothing."""
        extra = len(rival.evidence.widths) - len(better.evidence.widths)
        gain = (better.evidence.misfit - rival.evidence.misfit) / redundancy
        if gain > _INSIGNIFICANT * max(extra, 0.25):
            return False
        pairs = list(zip(rival.candidate, better.candidate, strict=True))
        if all(_spans(*pair, self.anywhere) for pair in pairs):
            return True
        merged = self.level is not None and all(_spans(*pair, self.level) for pair in pairs)
        self.used |= merged
        return merged

    def _arguments(self, states: np.ndarray) -> dict[str, np.ndarray]:
        values = system.arguments(self.problem.model, self.estimates, self.times, states)
        return dict(zip(self.problem.model.argument_names, values, strict=True))

    def _monomials(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In scaled states: values (monomials, points), slopes (monomials, states, points)."""
        scaled, powers = states / self.sizes, self.powers[:, :, None]
        lowered = np.maximum(powers[:, None] - np.eye(len(states), dtype=int)[:, :, None], 0)
        return np.prod(scaled**powers, axis=1), powers * np.prod(scaled**lowered, axis=2)

    def _first_integrals(self, states: np.ndarray) -> list[np.ndarray]:
        """Weights w with (w . grad monomials) . rates = 0 everywhere, simplest first."""
        arguments, ones = self._arguments(states), np.ones(_POINTS)
        unknowns = [
            sum((t.values(arguments) for t in one), 0 * ones) for one in self.winner.candidate
        ]
        rates = system.known_rates(self.problem.model, self.estimates, self.times, states, unknowns)
        keep = np.isfinite(rates).all(axis=0)
        if keep.sum() < 2 * len(self.powers):
            return []
        gradients, rates = self._monomials(states)[1][..., keep], rates[:, keep] / self.sizes
        parts = gradients * rates / np.maximum(np.abs(rates).max(axis=0), 1e-300)
        change, uncancelled = parts.sum(axis=1), np.linalg.norm(parts, axis=(1, 2))
        integrals: list[np.ndarray] = []
        independent: list[int] = []
        for j, row in enumerate(change):
            mix = np.linalg.lstsq(change[independent].T, row)[0]
            if np.linalg.norm(row - mix @ change[independent]) > _EXACT * uncancelled[j]:
                independent.append(j)
                continue
            weights = np.eye(len(change))[j]
            weights[independent] = np.where(np.abs(mix) > _EXACT, -mix, 0.0)
            # A product of earlier integrals is constant too, but adds no direction.
            directions = np.array([*integrals, weights]) @ gradients[..., 0]
            if np.linalg.matrix_rank(directions, rtol=_EXACT) > len(integrals):
                integrals.append(weights)
        return integrals

    def _project(self, states: np.ndarray) -> np.ndarray:
        """Move points onto the winner's level set by Newton's method; NaN where that fails."""
        weights = np.array(self.integrals)
        level = weights @ self._monomials(self.winner.fit.nodes[:, :1])[0]
        for _ in range(20):
            values, gradients = self._monomials(states)
            miss = weights @ values - level
            inverse = np.linalg.pinv(np.einsum("im,msp->pis", weights, gradients))
            states = states - np.clip(np.einsum("psi,ip->sp", inverse, miss), -1, 1) * self.sizes
        return np.where(np.abs(miss).max(axis=0) < 1e-12, states, np.nan)


def _spans(rival: Law, better: Law, arguments: dict[str, np.ndarray]) -> bool:
    """Whether the rival's terms, with slightly other numbers, equal the better law."""
    if not (rival and better):
        return rival == better
    ones, columns = np.ones(_POINTS), []
    for one in rival:
        for moved in [0, *range(1, len(one.numbers))]:
            numbers = np.array([1.0, *one.numbers[1:]])
            numbers[moved] *= 1 + 1e-4
            columns.append(one.with_numbers(iter(numbers)).values(arguments) * ones)
    with np.errstate(all="ignore"):
        laws = [sum(t.values(arguments) * ones for t in law) for law in (rival, better)]
        table = np.array([*laws, *columns]).T
        table = table[np.isfinite(table).all(axis=1)]
        alike = np.linalg.norm(table[:, 0] - table[:, 1]) <= _ALIKE * np.linalg.norm(table[:, 1])
        table = table[:, 1:] / np.linalg.norm(table[:, 1:], axis=0)
    if not alike or len(table) < _POINTS // 4 or not np.isfinite(table).all():
        return False
    if {t.shape for t in better} <= {t.shape for t in rival}:
        return True
    mix = np.linalg.lstsq(table[:, 1:], table[:, 0])[0]
    return bool(np.linalg.norm(table[:, 1:] @ mix - table[:, 0]) < 10 * _EXACT)
