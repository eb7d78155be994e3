"""Forecasts and predictions of measured fields, against closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray
from fields import drift, filtered, modes, on_grid, ring
from support import discovery_of

import hode
from hode.core.data.field import Field
from hode.core.expression.parse import parse
from hode.core.inference.pde_forecast import forecast_field

T, X = np.linspace(0, 2, 41), np.linspace(0, np.pi, 50)


def rod(t, x, wave=np.sin):
    return sum(np.exp(-0.2 * k * k * t) * wave(k * x) / k for k in (1, 2, 3, 4))


def forecast(field, equation, edges=None):
    fields = filtered(field.during(slice(25))), filtered(field), 3.0, edges or {}
    return forecast_field(discovery_of("variables: u", "x"), {"u": parse(equation)}, *fields)


@pytest.mark.parametrize(("kind", "wave"), [("fixed", np.sin), ("insulated", np.cos)])
def test_stated_walls_let_a_forecast_pass_the_data(kind, wave):
    solved = forecast(on_grid(lambda t, x: 3 + rod(t, x, wave), t=T, x=X), "0.2*u_xx", {"x": kind})
    assert (solved.limit, solved.field.times[-1]) == (None, 3)
    assert solved.field.arrays["u"][-1] == pytest.approx(3 + rod(3, X, wave), abs=1e-4)


@pytest.mark.parametrize("is_obstacle", [False, True])
def test_a_forecast_crosses_a_mere_gap_and_stops_at_an_obstacle(is_obstacle):
    x = ring(128)
    values = on_grid(modes(1, drift), t=T, x=x).arrays["u"]
    if is_obstacle:  # between two gaps, the field is another solution
        values[:, 40:90] *= -1
    values[:, [*range(38, 42), *range(88, 92)]] = np.nan
    solved = forecast(Field({"t": T, "x": x}, {"u": values}), "0.1*u_xx - 0.7*u_x")
    assert ("never measured" in (solved.limit or "")) == is_obstacle
    assert np.isnan(solved.field.arrays["u"]).any() == is_obstacle
    misses = solved.misses["u"].values
    assert np.array_equal(np.isnan(misses), np.isnan(values))
    assert np.nanstd(misses) < 0.02 * np.nanstd(values)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    t, x = (grid.ravel() for grid in np.meshgrid(T, X, indexing="ij"))
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("rod")
    frame = pd.DataFrame({"t": t, "x": x, "u": rod(t, x) + 0.005 * rng.normal(size=len(t))})
    frame = frame[rng.random(len(t)) < 0.8].reset_index(drop=True)
    frame.loc[700, "u"] = 9
    config = {"data": {"space": "x"}, "discover": {"variables": "u", "iterations": 2}}
    return hode.run(config, data=frame, runs=folder), folder


def test_a_table_with_gaps_is_scored_on_its_measurements_without_the_outlier(fitted):
    result = fitted[0]
    assert [(one.line, one.value) for one in result.outliers] == [(702, 9)]
    assert result.scores.train_rmse == pytest.approx(0.005, rel=0.15)
    assert hode.load(result.run).to_dict() == json.loads(json.dumps(result.to_dict()))


def test_a_formula_is_solved_between_the_walls_that_fit_the_data(fitted):
    scenario = {"initial": {"u": "sin(2*x)"}, "time": {"stop": 4, "step": 1}}
    prediction = fitted[0].prediction(scenario, runs=fitted[1])
    frame = prediction.to_frame()
    true = np.exp(-0.8 * frame.t) * np.sin(2 * frame.x)
    assert "fixed in x, which reproduces" in prediction.notes[0]
    assert np.abs(frame.u - true).max() < 0.01
    [rate] = fitted[0].coefficients["u_t"]
    width = 2 * 1.96 * rate.stderr * 4 * frame.t * np.abs(true)  # to first order
    assert (frame.u_upper - frame.u_lower).to_numpy() == pytest.approx(width, rel=0.15, abs=1e-4)
    assert hode.verify(prediction.run, runs=fitted[1]).same


def test_a_snapshot_on_another_grid_is_a_start(fitted, tmp_path):
    x = np.linspace(0, 2 * np.pi, 80)
    np.savez(tmp_path / "new.npz", x=x, u=np.cos(x))
    scenario = {"data": {"file": str(tmp_path / "new.npz")}, "boundary": "insulated"}
    frame = fitted[0].predict(scenario | {"time": {"start": 5, "stop": 7}})
    assert np.abs(frame.u - np.exp(-0.2 * (frame.t - 5)) * np.cos(frame.x)).max() < 0.01


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"initial": {"v": 1}}, "'v' is not a state"),
        ({"initial": {"u": "t*x"}}, "a formula in the coordinates"),
        ({"initial": {"u": "1/x"}}, "undefined somewhere"),
        ({"initial": {"u": "x"}, "boundary": "measured"}, "needs measurements of the edges in x"),
        ({"time": {"stop": 9}}, "those run from t = 0 to 2"),
        ({"time": {"step": 1e-9}}, "this grid allows"),
        ({"boundary": {"y": "fixed"}}, "'y' is not a coordinate"),
        ({"parameters": {"c1": 2}}, "this is for ODEs"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_cause(fitted, scenario, message):
    with pytest.raises(hode.InputError, match=message):
        fitted[0].predict(scenario)


def test_later_times_can_refute_the_equations():
    def halted(t, x):  # diffusion ends with the training window
        return rod(np.minimum(t, 1), x)

    dataset = xarray.Dataset({"u": (("t", "x"), halted(T[:, None], X))}, {"t": T, "x": X})
    config = {
        "data": {"space": "x", "train": [0, 1]},
        "discover": {"variables": "u", "iterations": 2},
    }
    result = hode.run(config, data=dataset)
    assert (result.verdict, result.coefficients["u_t"][0].value) == (
        "approximate",
        pytest.approx(0.2, 1e-3),
    )
    assert "miss the times after it" in result.reasons[0]
