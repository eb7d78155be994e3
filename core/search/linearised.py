"""A fitted candidate, linearised, so that it can be scored under any noise without a refit."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hode.core.inference.levenberg_marquardt import Linearised
from hode.core.inference.multiple_shooting import Round
from hode.core.inference.node_noise import persistence_of
from hode.core.inference.problem import Problem
from hode.core.inference.response import response
from hode.core.inference.schur_complement import SchurComplement, about_typical
from hode.core.laws.terms import all_terms
from hode.core.model.noise_structure import NoiseStructure, QuantityNoise, decorrelated
from hode.core.search.evidence import fitting_cost, log_determinant, telling
from hode.core.search.refit import Refit, prepare

_CLOSED = Round(1e3, 0)

Terms = tuple[np.ndarray, np.ndarray]  # the entries and the values that `response` takes


class Rescored(NamedTuple):
    """A candidate under one hypothesis about the noise. Its numbers are in their priors' widths."""

    score: float  # minus the log posterior, but for the prior of the hypothesis
    noise: np.ndarray  # (quantities,)
    step: np.ndarray  # that takes the common numbers to their best values
    variances: np.ndarray  # of those


class LinearisedFit:
    """The residuals of a refit and their Jacobian, whitened anew for each structure of the noise.

    With `neutral`, coefficients that the search held at 1 or -1 are free and have no favour.
    """

    def __init__(
        self, problem: Problem, fitted: Refit, level: np.ndarray, neutral: bool = False
    ) -> None:
        """`level` is the curve that the structures refer to."""
        self.problem, self.fitted, self.level = problem, fitted, level
        evidence, neutral = fitted.evidence, neutral and not fitted.entered
        held = [
            t.unit and not i for t in all_terms(fitted.candidate) for i in range(len(t.numbers))
        ]
        self._free = np.flatnonzero(
            np.r_[np.ones(evidence.law_block.start), ~np.array(held, bool) | neutral]
        )
        self._prior = evidence.neutral_prior if neutral else evidence.prior
        self.quantity = np.nonzero(problem.mesh.measured.T)[1]  # of each residual
        measured = problem.mesh.measured
        self._telling = (telling(problem, fitted.fit) * measured).T[measured.T]
        self._rescored: dict[NoiseStructure, Rescored] = {}
        self._triangles: dict[tuple[int, QuantityNoise], tuple[np.ndarray, float]] = {}
        self._responses: tuple[Terms, np.ndarray] | None = None  # the last, with closed gaps
        self._shooting = prepare(problem, fitted)

    def under(self, structure: NoiseStructure) -> Rescored:
        """Return the candidate's score and numbers if the noise has this structure."""
        if structure not in self._rescored:
            self._rescored[structure] = self._rescore(*self._condensed(structure))
        return self._rescored[structure]

    @np.errstate(all="ignore")
    def as_it_stands(self, structure: NoiseStructure, quantity: int) -> float:
        """Return one quantity's share of the score without process noise, if no number moved."""
        residuals = self._closed_table[0][self.quantity == quantity, :1]
        rows, determinant = self._reweighted(structure, quantity, residuals)
        count = self.problem.observation.counts[quantity]
        return float(count / 2 * np.log(np.sum(rows**2)) + determinant)

    @np.errstate(all="ignore")
    def innovations(self, structure: NoiseStructure) -> np.ndarray:
        """Return the innovations at the best numbers, whose quantities are `quantity`."""
        found, table = self.under(structure), self._whitened(structure, self._columns)[0]
        if not np.isfinite(found.score):
            return np.zeros(len(table))
        reduced = self._eliminated(table / found.noise[self.quantity, None])[0][: len(table)]
        return reduced[:, 0] + reduced[:, 1:] @ found.step

    def beyond(self, structure: NoiseStructure, terms: Terms) -> np.ndarray:
        """Return the residuals, then their `response` to terms, less what a refit would absorb."""

        def columns(found: Linearised) -> np.ndarray:
            if structure.process:
                return np.hstack([self._columns(found), *response(mesh, found.gains, *terms)])
            if self._responses is None or self._responses[0] is not terms:
                self._responses = terms, response(mesh, found.gains, *terms)
            return np.hstack([self._columns(found), *self._responses[1]])

        mesh, own = self.problem.mesh, 1 + len(self._free)
        table = (
            self._whitened(structure, columns)[0] / self.under(structure).noise[self.quantity, None]
        )
        table = self._eliminated(table)[0]
        table = np.vstack([table, np.eye(own - 1, table.shape[1], 1)])
        basis, rest = np.linalg.qr(table[:, 1:own])[0], np.delete(table, np.s_[1:own], axis=1)
        return rest - basis @ (basis.T @ rest)

    @cached_property
    def _closed(self) -> tuple[Problem, Linearised]:
        """The linearisation with closed gaps and independent errors."""
        return self._linearised(self.problem.observation.structure.independent)

    def _linearised(self, structure: NoiseStructure) -> tuple[Problem, Linearised]:
        """Return the problem with a structure, and its filter at the fit."""
        problem, (shooting, fit) = self.problem.with_noise(structure, self.level), self._shooting
        return problem, shooting._replace(problem=problem).run(fit, _CLOSED)[1]

    def _columns(self, found: Linearised) -> np.ndarray:
        """Return the residuals, and the Jacobian of the free and the per-experiment numbers."""
        table, widths = found.whitened[self.problem.mesh.measured.T], self.fitted.evidence.widths
        local = table[:, 1 + self._shooting[1].parameters.common_size :]
        return np.hstack([table[:, :1], table[:, 1 + self._free] * widths[self._free], local])

    def _whitened(
        self, structure: NoiseStructure, columns: Callable[[Linearised], np.ndarray]
    ) -> tuple[np.ndarray, float]:
        """Return the columns as innovations in each quantity's units, and their log determinant."""
        problem, found = self._linearised(structure) if structure.process else self._closed
        table, determinant = self._in_units(problem, found, columns(found))
        for j in () if structure.process else range(len(structure.quantities)):
            rows = self.quantity == j
            table[rows], more = self._reweighted(structure, j, table[rows])
            determinant += more
        return table, determinant

    def _in_units(
        self, problem: Problem, found: Linearised, table: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Return a filter's columns in each quantity's units, and their log determinant."""
        sizes = problem.observation.assumed_sd(self.fitted.fit.noise)
        return table * (self._telling * sizes[self.quantity])[:, None], log_determinant(
            problem, found.gains.variance
        )

    def _reweighted(
        self, structure: NoiseStructure, quantity: int, rows: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Return one quantity's closed rows under a structure, and their log determinant."""
        record, observation = self.problem.record, self._closed[0].observation
        growth, correlation = structure.quantities[quantity]
        if growth != observation.structure.quantities[quantity].growth:
            ratios = observation.with_structure(structure, self.level).weights / observation.weights
            rows = rows * ratios[record.measured[:, quantity], quantity, None]
        if not correlation:
            return rows, 0.0
        between = persistence_of(record, quantity, correlation, self.level)
        return decorrelated(rows, correlation.share, between)

    def _condensed(self, structure: NoiseStructure) -> tuple[np.ndarray, np.ndarray, float]:
        """Return rows as good as the `_whitened` ones, their quantities and log determinant.

        The hypotheses combine a few kinds of noise for each quantity. Each of those is whitened
        once, and kept as the triangle of its QR factorisation.
        """
        if structure.process or self.problem.model.per_experiment:
            table, determinant = self._whitened(structure, self._columns)
            return table, self.quantity, determinant
        table, determinant = self._closed_table
        for j, noise in enumerate(structure.quantities):
            if (j, noise) not in self._triangles:
                rows, more = self._reweighted(structure, j, table[self.quantity == j])
                self._triangles[j, noise] = np.asarray(np.linalg.qr(rows, mode="r")), more
        each = (self._triangles[key] for key in enumerate(structure.quantities))
        blocks, added = zip(*each, strict=True)
        quantity = np.arange(len(blocks)).repeat(list(map(len, blocks)))
        return np.concatenate(blocks), quantity, determinant + sum(added)

    @cached_property
    def _closed_table(self) -> tuple[np.ndarray, float]:
        """The residuals and Jacobian with closed gaps, and their log determinant."""
        return self._in_units(*self._closed, self._columns(self._closed[1]))

    def _eliminated(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the table without its per-experiment values, and their eigenvalues."""
        if not (count := len(self.problem.model.per_experiment)):
            return table, np.zeros(0)
        local = np.s_[1 + len(self._free) : 1 + len(self._free) + count]
        widths, columns = self.fitted.evidence.per_experiment.widths, table[:, local]
        if self.problem.model.effects:  # which may be correlated
            widths, columns = np.ones(widths.shape), columns @ self.fitted.fit.spreads
        schur = SchurComplement(self.problem, columns, widths)
        rest = about_typical(
            self.problem, self.fitted.fit, np.delete(table, local, 1), table[:, local]
        )
        return schur.beyond(rest, 1.0), schur.eigenvalues.ravel()

    @np.errstate(all="ignore")
    def _rescore(self, table: np.ndarray, quantity: np.ndarray, determinant: float) -> Rescored:
        """Return the score after one Gauss-Newton step, with each noise size estimated anew."""
        problem, counts = self.problem, self.problem.observation.counts
        noise, free = self.fitted.fit.noise, len(self._free)
        if not np.sum(table**2) < 1e200:
            return Rescored(np.inf, noise, np.zeros(free), np.ones(free))
        for _ in range(3 if len(noise) > 1 else 2):
            reduced, local = self._eliminated(table / noise[quantity, None])
            left, singular, right = np.linalg.svd(reduced[:, 1:], full_matrices=False)
            step = -(reduced[:, 0] @ left * singular / (1 + singular**2)) @ right
            innovations, effects = np.split(reduced[:, 0] + reduced[:, 1:] @ step, [len(table)])
            squares = np.bincount(quantity, innovations**2, len(noise))
            if problem.model.effects:  # they take their share of the noise, and pay for it
                squares += counts / counts.sum() * (effects @ effects)
            squares *= noise**2
            before, noise = noise, problem.observation.noise_sizes(squares, problem.floor)
        information = singular**2 * np.exp(2 * counts @ np.log(before / noise) / counts.sum())
        score = counts @ np.log(noise) + determinant + self._prior + step @ step / 2
        score += fitting_cost(np.concatenate([information, local]))
        variances = 1 / (1 + information) @ right**2
        return Rescored(float(score), noise, step, variances)
