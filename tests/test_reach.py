"""Whole runs on laws and systems that need the grammar's reach."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from odebench import is_true
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline
from support import integrate

import hode

pytestmark = pytest.mark.slow

X, Y = sp.symbols("x y")


def noise(size, shape):
    return size * np.random.default_rng(0).normal(size=shape)


def discover(table, runs=None, data=None, **section):
    section = {"variables": [name for name in table if name not in "tu"], "iterations": 2} | section
    config = {"data": {"time": "t"} | (data or {}), "discover": section}
    return hode.run(config, data=table, jobs=1, cache=True, runs=runs)


def values(expression, **points):
    return sp.lambdify(list(points), expression)(*points.values())


def test_a_source_that_is_switched_off_at_an_unknown_time():
    t = np.linspace(0, 20, 101)
    x = 4 * (1 - np.exp(-0.5 * np.minimum(t, 7.3))) * np.exp(-0.5 * np.maximum(t - 7.3, 0))
    result = discover(pd.DataFrame({"t": t, "x": x + noise(0.02, 101)}))
    rates = values(result.equations["x"], x=np.array([0, 0, 2]), t=np.array([7.2, 7.4, 30]))
    np.testing.assert_allclose(rates, [2, 0, -1], atol=0.03)


def test_discover_keeps_the_stated_zeros_and_signs():
    t = np.linspace(0, 10, 80)
    x, y = integrate(lambda x, y: [0.9 * x - 0.15 * x**2, 0.3 * x], [0.3, 0], t)
    table = pd.DataFrame({"t": t, "x": x + noise(0.3, 80), "y": y + noise(0.1, 80)[::-1]})
    result = discover(table, zero_when={"x": ["x"]}, never={"y": "negative"}, rounds=1)
    assert len(result.alternatives) > 3
    for system in (result, *result.alternatives):
        assert values(system.equations["x"], x=1e-200, y=3.0, t=4.0) == pytest.approx(0, abs=1e-9)
        assert np.min(values(system.equations["y"], x=x, y=y, t=t)) > -0.05
    assert float(result.equations["x"].coeff(X)) == pytest.approx(0.9, rel=0.15)


def test_the_interpolation_that_made_the_data_is_found_and_kept(tmp_path):
    t, u = np.arange(150) * 0.5, np.random.default_rng(1).normal(size=150)
    drive = CubicSpline(t, u)
    solved = solve_ivp(
        lambda t, x: 2 * drive(t) - 0.8 * x, t[[0, -1]], [0], t_eval=t, max_step=0.05
    )
    table = pd.DataFrame({"t": t, "u": u, "x": solved.y[0] + noise(0.003, 150)})
    result = discover(table, tmp_path, {"train": [0, 50]}, external=["u"])
    assert (dict(result.interpolation), result.verdict) == ({"u": "spline"}, "determined")
    assert result.scores.validation_rmse == pytest.approx(0.003, rel=0.3)
    predicted = hode.load(result.run).predict({"time": {"step": 0.5}})
    np.testing.assert_allclose(predicted.x, solved.y[0], atol=0.004)


def test_a_faint_misfit_buys_no_exotic_terms():
    """A faint second mode, which no law in one state can follow, leaves many precise rows amiss."""
    t = np.linspace(0, 8, 500)
    x = np.exp(-0.7 * t) + 0.0015 * np.sin(5 * t + t**2) + noise(1e-4, 500)
    result = discover(pd.DataFrame({"t": t, "x": x}), noise="normal", rounds=2)
    assert result.verdict == "approximate"
    assert float(result.equations["x"] / X) == pytest.approx(-0.7, rel=0.01)


def test_a_ring_of_eight_noisy_states():
    t, count = np.linspace(0, 6, 200), 8

    def ring(*x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    path = integrate(ring, 2 + noise(4, count), t)
    states = [f"x{k}" for k in range(count)]
    table = pd.DataFrame(path.T + noise(0.1, (200, count)), columns=states).assign(t=t)
    result, points = (
        discover(table, tokens=["polynomial"], power=2),
        table.sample(40, random_state=0),
    )
    true = ring(*sp.symbols(states))
    assert all(
        is_true(result.equations[x], rate, points) for x, rate in zip(states, true, strict=True)
    )
    assert result.verdict == "determined"


def test_a_network_that_fits_far_closer_comes_with_advice():
    t = np.linspace(0, 6, 60)
    [x] = integrate(lambda x: [-2 * x / (0.3 + x)], [8], t)
    model = {"equations": {"x": "f"}, "initial": {"x": 8}, "observe": ["x"]}
    model["unknown"] = {"f": {"of": ["x"], "tokens": ["polynomial"], "power": 1}}
    config = {"data": {"time": "t"}, "model": model, "ensemble": {"members": 2}}
    result = hode.run(
        config, data=pd.DataFrame({"t": t, "x": x + noise(0.01, 60)}), jobs=1, cache=True
    )
    reasons = " ".join(result.reasons)
    assert "times closer than any equation" in reasons
    assert "allow more `tokens`" in reasons


@pytest.mark.parametrize(
    ("found", "wanted"),
    [(1.1 * X - 2.1 * X * Y / (1.02 + Y), True), (X - 2 * X * Y / (3 + Y), False),
     (-X + 2 * X / (1 + Y), True), (X - 2 * X * Y / (1 + Y) + 0.2 * Y, False)],
)  # fmt: skip
def test_the_benchmark_tells_the_true_terms_from_others(found, wanted):
    points = pd.DataFrame(np.random.default_rng(0).uniform(0.1, 3, (50, 3)), columns=[*"xyt"])
    assert is_true(found, X - 2 * X * Y / (1 + Y), points) == wanted
