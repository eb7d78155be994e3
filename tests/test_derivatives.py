"""Differences, smoothing and the weak form, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.signal import savgol_filter
from support import discovery_of

from hode.core.data.field import Field
from hode.core.laws.tokens import named
from hode.core.propose import weak_form
from hode.core.propose.token_values import TokenValues
from hode.core.propose.weak_columns import WeakColumns
from hode.core.propose.weak_form import WeakForm
from hode.core.smoothing.filters import field_noise_estimate, smoothed
from hode.core.smoothing.splines import smooth_curve
from hode.core.solvers.stencils import central_width, stencil

T, X = np.linspace(0, 2, 60), np.linspace(-3, 3, 90)
WAVE = np.sin(2 * X - 3 * T[:, None])
SLOPE = 2 * np.cos(2 * X - 3 * T[:, None])


def field_of(values, **others):
    return Field({"t": T, "x": X}, {"u": values} | others)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize(("order", "accuracy"), [(1, 2), (2, 2), (3, 4), (4, 6)])
def test_central_differences_converge_at_their_order(order, accuracy):
    errors = []
    for count in (20, 40):
        x = 2 * np.pi * np.arange(count) / count
        matrix = stencil(x, order, central_width(order, accuracy), period=2 * np.pi)
        errors.append(np.abs(matrix @ np.sin(x) - np.sin(x + order * np.pi / 2)).max())
    assert np.log2(errors[0] / errors[1]) == pytest.approx(accuracy, abs=0.1)


def test_local_polynomials_are_savitzky_and_golays():
    values = np.random.default_rng(0).normal(size=len(X))
    theirs = savgol_filter(values, 9, 4, deriv=2, delta=X[1] - X[0])
    assert stencil(X, 2, 9, 4) @ values == pytest.approx(theirs)


@pytest.mark.parametrize(("method", "error"), [("finite-differences", 0.05), ("polynomial", 1e-3)])
def test_mixed_derivatives_and_the_users_tokens(method, error):
    discovery = discovery_of(f"variables: u, derivatives: {method}, tokens: ['x*u_x']", "x")
    signals = TokenValues(discovery, field_of(WAVE))
    assert rms(signals["u_tx"] - 6 * WAVE) < 6 * error
    assert rms(signals["(x*u_x)"] - X * SLOPE) < 3 * error


def test_a_measured_derivative_is_taken_as_it_is():
    discovery, field = (
        discovery_of("variables: u, measured: u_x", "x"),
        field_of(WAVE, u_x=WAVE + 7),
    )
    form = WeakForm({axis: weak_form.TestFunctions(x, 2, 3, 5) for axis, x in field.axes.items()})
    assert WeakColumns(form, TokenValues(discovery, field))(named("u_x")) == pytest.approx(
        form.average(WAVE + 7)
    )


@pytest.mark.parametrize("jitter", [0, 0.45])
@pytest.mark.parametrize("order", [0, 1, 3])
def test_a_bump_gives_the_weighted_mean_of_the_derivative(order, jitter):
    x = X + jitter * (X[1] - X[0]) * np.random.default_rng(0).uniform(-1, 1, len(X))
    test_functions = weak_form.TestFunctions(x, 3, 3, 4)
    for start, ours in zip(
        test_functions.starts, test_functions.matrix(order) @ np.sin(x), strict=True
    ):
        a, b = x[start], x[start + 2 * test_functions.reach]

        def bump(s, a=a, b=b):
            return ((s - a) * (b - s)) ** test_functions.exponent

        moment = quad(lambda s, f=bump: f(s) * np.sin(s + order * np.pi / 2), a, b, epsabs=0)[0]
        assert ours == pytest.approx(moment / quad(bump, a, b, epsabs=0)[0], abs=1e-5)


def test_moving_a_derivative_onto_the_bump_changes_nothing():
    signals = TokenValues(discovery_of("variables: u", "x"), field_of(WAVE))
    form = WeakForm(
        {"t": weak_form.TestFunctions(T, 1, 3, 5), "x": weak_form.TestFunctions(X, 4, 3, 5)}
    )
    for names, values in [
        (("u", "u", "u_x"), WAVE**2 * SLOPE),
        (("u", "u_xx"), -4 * WAVE**2),
        (("x", "x", "u_xxx"), -4 * X**2 * SLOPE),
        (("t", "u", "u_x"), T[:, None] * WAVE * SLOPE),
        (("t", "x", "u_xx"), -4 * T[:, None] * X * WAVE),
    ]:
        column = WeakColumns(form, signals)(named(*names))
        assert column == pytest.approx(form.average(values), abs=1e-6 * np.abs(values).max())


@pytest.mark.parametrize(
    ("method", "left"), [("automatic", 0.35), ("gaussian", 0.45), ("network", 0.45)]
)
def test_smoothing_removes_most_of_the_noise(method, left):
    field = field_of(WAVE + 0.2 * np.random.default_rng(0).normal(size=WAVE.shape))
    assert field_noise_estimate(field, "u") == pytest.approx(0.2, rel=0.1)
    discovery = discovery_of(f"variables: u, smoothing: {method}", "x")
    assert rms(smoothed(discovery, field, 0).arrays["u"] - WAVE) < left * 0.2


@pytest.mark.parametrize(("noise", "error"), [(0, 1e-4), (0.05, 0.15)])
def test_a_curve_follows_uneven_times(noise, error):
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 10, 200))
    curve = smooth_curve(times, np.sin(times) + noise * rng.normal(size=200), np.ones(200), 1.0)
    assert rms(curve.spline(times, 1) - np.cos(times)) < error
    assert curve.noise == pytest.approx(noise, rel=0.15, abs=1e-4)


def test_a_fast_oscillation_is_not_taken_for_noise():
    times = np.arange(150.0)
    curve = smooth_curve(times, np.sin(1.5 * times), np.ones(150), 1.0)
    assert rms(curve.spline(times) - np.sin(1.5 * times)) < 0.2
