"""The parts of the noise model, against dense algebra and planted flaws."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import curve_fit
from support import fit_parameters, problem_of

from hode.core.data.rounding import rounding_step
from hode.core.model.noise import NOISE_MODELS
from hode.core.model.noise_structure import correlated_draw, decorrelated
from hode.core.model.observation import ObservationModel
from hode.core.model.variance import growth_of_residuals
from hode.core.smoothing.spikes import spikes

DECAY = (
    "equations: {x: -k*x}, parameters: {k: {guess: 1, min: 0}}, initial: {x: {guess: 5}},"
    "observe: [x], noise: %s"
)
TIMES = np.linspace(0, 8, 80)
ONE = np.zeros(len(TIMES), int)

pytestmark = pytest.mark.xdist_group("decay")


def decay(t, k=0.5, start=10.0):
    return start * np.exp(-k * t)


def fitted(values, noise="automatic"):
    return fit_parameters(problem_of(DECAY % noise, TIMES, values), 1).findings


def correlation_of(share, times, time):
    lags = np.abs(np.subtract.outer(times, times))
    return share * np.exp(-lags / time) + (1 - share) * np.eye(len(times))


@given(st.floats(0, 0.99), st.floats(0.05, 20), st.integers(0, 100))
def test_decorrelating_is_the_dense_cholesky_solve(share, time, seed):
    rng = np.random.default_rng(seed)
    times, columns = np.sort(rng.uniform(0, 10, 12)), rng.normal(size=(12, 2))
    factor = np.linalg.cholesky(correlation_of(share, times, time))
    found, half_log = decorrelated(columns, share, np.r_[0, np.exp(-np.diff(times) / time)])
    np.testing.assert_allclose(found, np.linalg.solve(factor, columns), atol=1e-8)
    assert half_log == pytest.approx(np.log(np.diag(factor)).sum(), abs=1e-8)


def test_draws_have_the_stated_correlation():
    rng, times = np.random.default_rng(0), np.array([0, 0.3, 1, 1.1, 3])
    draws = [correlated_draw(0.7, np.r_[0, np.exp(-np.diff(times))], rng) for _ in range(6000)]
    np.testing.assert_allclose(
        np.cov(draws, rowvar=False), correlation_of(0.7, times, 1), atol=0.06
    )


@given(st.integers(0, 79), st.floats(-6, 6), st.floats(-1e3, 1e3), st.sampled_from([-1, 1]))
def test_a_spike_is_found_anywhere_and_in_any_units(row, decades, offset, sign):
    values = np.sin(TIMES) + 0.01 * np.random.default_rng(1).normal(size=len(TIMES))
    values[row] += sign
    found = spikes(ONE, 1.7e9 + 60 * TIMES, 10**decades * (values + offset), 0.0)
    assert np.flatnonzero(found).tolist() == [row]


def test_noise_a_kink_and_a_step_seldom_have_spikes():
    rng = np.random.default_rng(0)
    curves = np.sin(TIMES), np.abs(TIMES - 3), 1.0 * (TIMES > 4)
    noisy = [curve + 0.02 * rng.normal(size=len(TIMES)) for curve in curves for _ in range(50)]
    assert np.mean([spikes(ONE, TIMES, values, 0.0).any() for values in noisy]) < 0.04


def test_a_fast_first_phase_is_no_run_of_spikes():
    assert not spikes(ONE, TIMES, np.exp(-12 * TIMES) + 0.01 * np.sin(TIMES), 1e-3).any()


@given(st.floats(-5, 5), st.floats(-100, 100))
def test_the_step_of_rounding_is_found_in_any_units(decades, offset):
    step = 0.25 * 10**decades
    assert rounding_step((np.round(decay(TIMES) * 4) + offset) * step) == pytest.approx(step)
    assert rounding_step(decay(TIMES) * step) < 1e-3 * step


def test_noise_that_grows_with_the_values_is_told_from_noise_that_does_not():
    level = decay(np.linspace(0, 8, 200))[:, None]
    draw = 0.05 * np.random.default_rng(0).normal(size=level.shape)
    even, growing = (
        growth_of_residuals(ObservationModel.of((NOISE_MODELS["automatic"],), x), level)
        for x in (level + draw, level * (1 + draw))
    )
    assert not even.grows
    np.testing.assert_allclose(growing.quantities[0].growth.relative_sd(level), level, rtol=0.3)


def test_an_outlier_is_set_aside_unless_the_noise_is_named():
    values = decay(TIMES) + 0.05 * np.random.default_rng(0).normal(size=len(TIMES))
    without = curve_fit(decay, TIMES[1:], values[1:], [1, 5])[0]
    values[0] = 0
    found, plain = fitted(values), fitted(values, "normal")
    assert [(one.time, one.value) for one in found.outliers] == [(0, 0)]
    assert found.parameters["k"].value == pytest.approx(without[0], rel=1e-4)
    assert not plain.outliers
    least_squares = curve_fit(decay, TIMES, values, [1, 5])[0]
    assert plain.parameters["k"].value == pytest.approx(least_squares[0], rel=1e-3)


@pytest.mark.parametrize("noise", ["automatic", "proportional", "combined"])
def test_proportional_noise_gets_the_errors_of_weighted_least_squares(noise):
    values = decay(TIMES) * (1 + 0.1 * np.random.default_rng(0).normal(size=len(TIMES)))
    best, covariance = curve_fit(decay, TIMES, values, [1, 5], sigma=decay(TIMES))
    found, error = fitted(values, noise), np.sqrt(covariance[0, 0])
    assert found.noise_model["x"].growth.power == 1
    assert found.parameters["k"].value == pytest.approx(best[0], abs=0.3 * error)
    assert found.parameters["k"].stderr == pytest.approx(
        error, rel=0.4 if noise == "automatic" else 0.1
    )


def test_correlated_noise_gets_the_likelihood_and_errors_of_generalised_least_squares():
    true = stats.multivariate_normal(decay(TIMES), 0.1**2 * correlation_of(0.999, TIMES, 0.3))
    found = fitted(values := true.rvs(random_state=0))
    noise = found.noise_model["x"]
    assumed = noise.sd**2 * correlation_of(noise.correlation.share, TIMES, noise.correlation.time)
    best, covariance = curve_fit(decay, TIMES, values, [1, 5], sigma=assumed)
    density = stats.multivariate_normal(decay(TIMES, *best), assumed).logpdf(values)
    assert found.verdict == "determined"
    assert found.parameters["k"].value == pytest.approx(best[0], rel=1e-4)
    assert found.scores.neg_log_likelihood == pytest.approx(-density, abs=0.01)
    assert 1 <= found.parameters["k"].stderr / np.sqrt(covariance[0, 0]) < 1.6


def test_counted_survivors_get_the_error_of_their_deaths():
    lifetimes = np.random.default_rng(0).exponential(2, 400)
    found = fitted((lifetimes > TIMES[:, None]).sum(axis=1).astype(float))
    assert found.process_noise
    assert found.parameters["k"].stderr == pytest.approx(0.5 / np.sqrt(400), rel=0.4)
