"""What keeps a run short: shared compilations, starts that stop early, and a search's limits."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from support import SETTINGS, fit_parameters, problem_of

from hode.core.errors import ComputationError
from hode.core.inference.continuation import CLOSED, Attempt, run_rounds
from hode.core.inference.levenberg_marquardt import minimise
from hode.core.inference.multiple_shooting import Shooting
from hode.core.inference.problem import ADAPTIVE
from hode.core.inference.training import train
from hode.core.model.parameters import NormalPrior
from hode.core.search.effort import Effort
from hode.core.search.search import Proposers, search
from hode.core.solvers.intervals import integrate_intervals
from hode.core.solvers.linear import solve
from hode.core.solvers.network import Architecture, Network

DECAY = "equations: {x: -k*x}, parameters: {k: {guess: 1, min: 0}}, initial: {x: 3}, observe: [x]"
GROWTH = (
    "equations: {n: r*n*(1 - n/K)}, parameters: {r: {guess: 1, min: 0}, K: {guess: 9, min: 0}},"
    "initial: {n: {guess: 1}}, observe: [n], noise: automatic"
)


def decay(t, rate):
    return 3 * np.exp(-rate * t)


def logistic(t, rate, capacity, start):
    return capacity / (1 + (capacity / start - 1) * np.exp(-rate * t))


def measured(curve, numbers, rows):
    times = np.linspace(0, 8, rows)
    return times, curve(times, *numbers) + 0.03 * np.random.default_rng(rows).normal(size=rows)


def test_another_model_and_length_of_record_compile_nothing():
    fit_parameters(problem_of(DECAY + ", noise: automatic", *measured(decay, [0.4], 30)))
    before = len(minimise.programs), len(integrate_intervals.programs)
    data = measured(logistic, [1.3, 7, 0.4], 301)
    found = fit_parameters(problem_of(GROWTH, *data)).reported.solution.fit.parameters
    assert (len(minimise.programs), len(integrate_intervals.programs)) == before
    np.testing.assert_allclose(found.flat, curve_fit(logistic, *data, [1, 9, 1])[0], rtol=1e-4)


@pytest.mark.parametrize("rows", [497, 512, 513])
def test_a_fit_is_right_on_either_side_of_its_capacity(rows):
    data = measured(decay, [0.4], rows)
    found = fit_parameters(problem_of(DECAY, *data), members=1).reported.solution.fit.parameters
    np.testing.assert_allclose(found.flat, curve_fit(decay, *data, [1])[0], rtol=1e-5)


def test_a_start_stops_at_the_optimum_of_a_lead_that_explains_the_data():
    problem = problem_of(GROWTH, *measured(logistic, [1.3, 7, 0.4], 60))
    lead, alone = (train(problem, SETTINGS, 0, index) for index in (0, 1))
    led = train(problem, SETTINGS, 0, 1, lead)
    assert led.checked is lead.checked
    assert len(led.steps) < len(alone.steps)
    np.testing.assert_allclose(alone.fit.parameters.flat, lead.fit.parameters.flat, rtol=1e-3)


def test_a_lead_that_leaves_a_misfit_is_not_followed():
    problem = problem_of(DECAY, *measured(logistic, [1.3, 7, 3], 60))
    lead = train(problem, SETTINGS, 0, 0)
    assert train(problem, SETTINGS, 0, 1, lead).checked is not lead.checked


def test_a_start_that_single_shooting_cannot_solve_says_where_it_blows_up():
    problem = problem_of(DECAY.replace("-k*x", "k*x**2"), *measured(decay, [0.4], 81))
    fit = problem.first_fit()._replace(substeps=ADAPTIVE)
    no_law, prior = Network.unscaled(problem.model, Architecture()), NormalPrior.flat_around
    shooting = Shooting(problem, no_law, np.zeros(0), prior(fit.parameters))
    with pytest.raises(ComputationError, match=r"blow up on the way to t = 0\.4;"):  # at 1/3
        run_rounds(Attempt(shooting, fit, CLOSED), 5)


def test_a_long_record_gets_fewer_candidates_but_some_of_every_kind():
    short, long = (problem_of(DECAY, *measured(decay, [0.4], rows)) for rows in (50, 20_000))
    assert Effort.on(short) == Effort()
    assert all(0 < less <= full for less, full in zip(Effort.on(long), Effort(), strict=True))
    assert 4 * Effort.on(long).moves < Effort().moves


class AlwaysGaining:
    """A scorer whose every round gains, and whose noise model is revised twice."""

    conclusive = doubtful = settled = False
    leader = None

    def __init__(self):
        self.rounds = [0]

    def offer(self, label, proposals):
        assert not proposals

    def improve(self, label):
        self.rounds[-1] += 1
        return True

    def revised(self):
        if len(self.rounds) == 3:
            return None
        self.rounds.append(0)
        return self, [], True


@pytest.mark.parametrize(("rounds", "taken"), [(5, [5, 1, 1]), (0, [0, 0, 0])])
def test_the_phases_of_a_search_share_its_rounds(rounds, taken):
    assert search(AlwaysGaining(), Proposers([]), rounds).rounds == taken


compiled_solve = jax.jit(solve)


@given(st.integers(0, 10**6))
def test_small_systems_are_solved_as_lapack_does_even_with_zeros_on_the_diagonal(seed):
    rng = np.random.default_rng(seed)
    matrix, right = rng.normal(size=(6, 6)) * (1 - np.eye(6)), rng.normal(size=(6, 2))
    matrix *= 10 ** rng.uniform(-4, 4, 6)
    expected = np.linalg.solve(matrix, right)
    np.testing.assert_allclose(compiled_solve(matrix, right), expected, rtol=1e-7)
