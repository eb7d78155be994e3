from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import curve_fit
from support import SETTINGS, fit_parameters, integrate, problem_of

from hode.core.data.noise_estimate import estimate_noise
from hode.core.errors import ComputationError
from hode.core.inference import kalman
from hode.core.inference.ensemble import gather
from hode.core.inference.training import train
from hode.core.methods.default import DEFAULT
from hode.core.methods.distill import DistillSettings, distill
from hode.core.tasks import in_turn


def answer_of(problem, members=2):
    return fit_parameters(problem, members).findings.to_dict()


def test_the_smoother_solves_the_dense_least_squares_problem():
    rng, nodes, n, m = np.random.default_rng(0), 6, 3, 2
    a, h = rng.normal(size=(nodes, n, n)), rng.normal(size=(nodes, m, n))
    slack, gap, r = (
        rng.uniform(0.1, 1, (nodes, n)),
        rng.normal(size=(nodes, n)),
        rng.normal(size=(nodes, m)),
    )
    matrix, target = np.zeros((nodes, n + m, nodes, n)), np.hstack([gap / np.sqrt(slack), -r])
    for k in range(nodes):
        matrix[k, :n, k], matrix[k, n:, k] = np.diag(slack[k] ** -0.5), h[k]
        if k:
            matrix[k, :n, k - 1] = -a[k] / np.sqrt(slack[k])[:, None]
    best, squares, *_ = np.linalg.lstsq(matrix.reshape(-1, nodes * n), target.ravel())

    system = kalman.StateSpace(a, h, slack, np.ones((nodes, m)), gap[..., None], r[..., None])
    gains, whitened, predicted = system.filtered(kalman.Belief.blank(n, 1))[1]
    column = kalman.Filtered(gains, whitened[..., 0], predicted[..., 0])
    shifts = jax.lax.scan(kalman.smoothed, np.zeros(n), column, reverse=True)[1]
    assert float(np.sum(whitened**2)) == pytest.approx(squares[0])
    np.testing.assert_allclose(np.ravel(shifts), best, atol=1e-9)


def test_the_noise_estimate_finds_the_noise_under_a_signal_at_irregular_times():
    rng = np.random.default_rng(1)
    times = np.sort(rng.uniform(0, 10, 2000))
    noisy = 50 * np.sin(times) + 0.3 * rng.normal(size=2000)
    assert estimate_noise(times, noisy) == pytest.approx(0.3, rel=0.1)


LOGISTIC = (
    "equations: {x: r*x*(1 - x/K)}, parameters: {r: {guess: 0.3, min: 0}, K: {guess: 2000, %s}},"
    "initial: {x: {guess: 100, min: 0}}, observe: [x], noise: %s"
)


def logistic(t, r, capacity, start):
    return capacity / (1 + (capacity / start - 1) * np.exp(-r * t))


def logistic_data():
    rng = np.random.default_rng(2)
    times = np.sort(np.r_[0, 4, 4, rng.uniform(0, 12, 27)])  # irregular, with a replicate
    return times, logistic(times, 0.8, 5000, 60) * np.exp(0.04 * rng.normal(size=30))


@pytest.mark.parametrize("noise", ["normal", "lognormal"])
def test_a_parameter_fit_matches_scipy_on_the_closed_form(noise):
    times, values = logistic_data()
    link = np.log if noise == "lognormal" else np.asarray
    best, covariance = curve_fit(
        lambda *a: link(logistic(*a)), times, link(values), [0.8, 5000, 60]
    )
    answer = answer_of(problem_of(LOGISTIC % ("min: 0", noise), times, values))
    entries = [*answer["parameters"].values(), answer["initial"]["x"]]
    np.testing.assert_allclose([entry["value"] for entry in entries], best, rtol=1e-4)
    errors = [entry["stderr"] for entry in entries]
    np.testing.assert_allclose(errors, np.sqrt(np.diag(covariance)), rtol=1e-2)
    fitted = logistic(times, *best)
    sigma = np.sqrt(np.mean((link(fitted) - link(values)) ** 2))
    density = (
        stats.lognorm(sigma, scale=fitted) if noise == "lognormal" else stats.norm(fitted, sigma)
    )
    assert answer["scores"]["neg_log_likelihood"] == pytest.approx(-density.logpdf(values).sum())
    assert answer["scores"]["train_rmse"] == pytest.approx(
        np.sqrt(np.mean((fitted - values) ** 2)), rel=1e-4
    )
    assert answer["verdict"] == "determined"


@pytest.mark.slow
def test_a_bound_holds_and_is_reported():
    times, values = logistic_data()
    answer = answer_of(problem_of(LOGISTIC % ("max: 4900", "lognormal"), times, values))
    (rate, _), _ = curve_fit(
        lambda t, r, x: np.log(logistic(t, r, 4900, x)), times, np.log(values), [1, 60]
    )
    assert answer["parameters"]["K"]["value"] == 4900
    assert answer["parameters"]["r"]["value"] == pytest.approx(rate, rel=1e-4)
    assert answer["verdict"] == "ambiguous"
    assert "K sits on its bound" in answer["reasons"][0]


def test_a_wrong_model_that_follows_the_trend_is_approximate():
    times, values = logistic_data()
    wavy = values * (1 + 0.4 * np.sin(times))
    answer = answer_of(problem_of(LOGISTIC % ("min: 0", "lognormal"), times, wavy))
    assert answer["verdict"] == "approximate"


@pytest.mark.slow
def test_a_product_of_parameters_leaves_both_undetermined():
    times = np.linspace(0, 3, 20)
    section = (
        "equations: {x: -a*b*x}, parameters: {a: {guess: 1}, b: {guess: 2}},"
        "initial: {x: 1}, observe: x"
    )
    answer = answer_of(problem_of(section, times, np.exp(-0.7 * times)))
    a, b = answer["parameters"].values()
    assert a["value"] * b["value"] == pytest.approx(0.7)
    assert (answer["verdict"], a["stderr"], b["stderr"]) == ("ambiguous", None, None)


@pytest.mark.slow
def test_a_chaotic_record_is_fitted_and_scored_in_segments():
    times, rng = np.linspace(0, 40, 1001), np.random.default_rng(3)
    path = integrate(
        lambda x, y, z: [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], [-8, 8, 27], times
    )
    section = (
        "equations: {x: 10*(y - x), y: x*(rho - z) - y, z: x*y - 8/3*z}, observe: [x, z],"
        "parameters: {rho: {guess: 20}}, initial: {x: {guess: -8}, y: {guess: 5}, z: {guess: 27}}"
    )
    answer = answer_of(
        problem_of(section, times, *(path[::2] + 0.2 * rng.normal(size=(2, 1001)))), 1
    )
    assert answer["parameters"]["rho"]["value"] == pytest.approx(28, rel=2e-3)
    assert answer["segments"] > 1
    assert answer["scores"]["train_rmse"] == pytest.approx(0.2, rel=0.1)


@pytest.fixture(scope="module")
def oscillator():
    times = np.linspace(0, 8, 80)
    path = integrate(lambda x, v: [v, -2 * np.sin(x) - 0.2 * v], [2, 0], times)
    section = "equations: {x: v, v: f}, unknown: {f: [x, v]}, initial: {x: 2, v: 0}, observe: x"
    noisy = path[0] + 0.05 * np.random.default_rng(4).normal(size=80)
    problem = problem_of(section, times, noisy)
    return problem, path, train(problem, SETTINGS, 0, 0)


def test_training_finds_the_hidden_state_and_leaves_the_noise(oscillator):
    problem, path, member = oscillator
    x, v = member.checked.solution.at(problem, problem.rows).states
    assert member.checked.rmse > 0.04  # the noise is 0.05
    assert np.sqrt(np.mean((x - path[0]) ** 2)) < 0.025
    assert np.sqrt(np.mean((v - path[1]) ** 2)) < 0.06 * path[1].std()


def test_members_that_fail_or_fit_much_worse_are_dropped(oscillator):
    problem, _, member = oscillator
    worse = replace(member, checked=replace(member.checked, noise=10 * member.checked.noise))
    ensemble = gather(problem, [member, "it blew up", worse, member])
    assert (list(ensemble.members), list(ensemble.dropped)) == ([0, 3], [1, 2])
    with pytest.raises(ComputationError, match="it blew up"):
        gather(problem, ["it blew up"])


def test_undefined_equations_fail_with_the_place():
    times = np.linspace(0, 1, 9)
    section = (
        "equations: {x: k*log(y), y: 0}, parameters: {k: {guess: 1}},"
        "initial: {x: 0, y: -1}, observe: x"
    )
    with pytest.raises(ComputationError, match="dx/dt is undefined at t = 0, where x = 0, y = -1"):
        train(problem_of(section, times, times), SETTINGS, 0, 0)


@pytest.mark.slow
def test_a_cycle_is_not_mistaken_for_its_alias():
    times, rng = np.arange(20.0), np.random.default_rng(5)
    section = (
        "equations: {x: -w*y, y: w*x}, parameters: {w: {guess: %s, min: 0}},"
        "initial: {x: 1, y: 0}, observe: [x, y]"
    )
    values = [f(0.6 * times) + 0.05 * rng.normal(size=20) for f in (np.cos, np.sin)]
    starts = [problem_of(section % w, times, *values) for w in (0.6 + 2 * np.pi, 0.6)]
    members = [train(problem, SETTINGS, 0, 0) for problem in starts]
    assert members[0].fit.parameters.shared[0] == pytest.approx(0.6 + 2 * np.pi, abs=0.01)
    ensemble = gather(starts[0], members)
    answer = distill(DEFAULT, starts[0], ensemble, DistillSettings(), in_turn).findings.to_dict()
    assert answer["parameters"]["w"]["value"] == pytest.approx(0.6, abs=0.01)
    assert answer["verdict"] == "determined"
