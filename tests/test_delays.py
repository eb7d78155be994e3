"""Delayed inputs and doses, against closed forms and finite differences."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime, curve_fit
from support import as_guessed, csv_of, fit_parameters, imported, problem_from, script_from

import hode
from hode.core.errors import InputError
from hode.core.inference.held_out import carried_over
from hode.core.inference.multiple_shooting import Round, Shooting
from hode.core.papers import adam_lbfgs

TIMES = np.array([0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 6.5, 7, 8, 10, 12])
PUMP = np.where(TIMES < 3, 1.0, 4.0)
MIXED = """\
data: {file: table.csv, experiment: id}
model:
  equations: {A: -2*A, C: 2*A - k*C + u(t - dead)}
  inputs: [u]
  parameters: {k: {guess: 0.3}, dead: {guess: 1.3}, lag: {guess: 0.4, per_experiment: true}}
  doses:
    - {state: A, amount: 10*k, at: [0, 6], lag: lag}
    - {state: C, amount: 4, at: 1, duration: 2, lag: lag*size}
    - {state: C, amount: 1, at: 4}
  initial: {A: 0, C: 0}
  observe: {y: C + 0.1*u(t - dead)}
"""
ORAL = """\
data: {file: table.csv, experiment: id}
model:
  equations: {A: -2*A, C: 2*A - k*C}
  parameters: {k: {guess: 1, min: 0}, lag: {guess: 5, per_experiment: true}}
  doses: [{state: A, amount: 3, at: [0, 6], lag: lag}]
  initial: {A: 0, C: 0}
  observe: C
  noise: normal
"""


def swallowed(t, k):
    """Bateman's curve."""
    return 2 / (2 - k) * (np.exp(-k * np.maximum(t, 0)) - np.exp(-2 * np.maximum(t, 0)))


def infused(t, k):
    return -np.expm1(-k * np.maximum(t, 0)) / k


def mixed(t, k=0.3, dead=1.3, lag=0.4, size=1):
    """The closed form of MIXED. Before its first sample, the input had that value."""
    oral = 10 * k * (swallowed(t - lag, k) + swallowed(t - 6 - lag, k))
    drip = 2 * (infused(t - 1 - lag * size, k) - infused(t - 3 - lag * size, k))
    pumped = infused(t, k) + 3 * infused(t - 3 - dead, k)
    bolus = np.exp(-k * (t - 4)) * (t > 4)
    return oral + drip + pumped + bolus + 0.1 * np.where(t >= 3 + dead, 4, 1)


def mixed_table():
    rows = [(size, size, *row, 0) for size in (1, 2) for row in zip(TIMES, PUMP, strict=True)]
    return csv_of("id,size,t,u,y", rows)


def both_sizes(k, dead, *lags):
    return np.concatenate([mixed(TIMES, k, dead, lag, 1 + e) for e, lag in enumerate(lags)])


def closed(problem, implicit=False):
    """The residuals at the guesses, and their slopes."""
    solution = as_guessed(problem)
    nodes = solution.at(problem, problem.nodes).states
    fit = solution.fit._replace(nodes=nodes, noise=np.ones(1), substeps=8, implicit=implicit)
    found = Shooting(problem, solution.law, np.zeros(0)).run(fit, Round(1e9, 0))[1]
    return found.whitened[problem.mesh.rows, 0]


@pytest.mark.parametrize("solver", ["explicit", "implicit"])
def test_adaptive_solves_match_the_closed_form(tmp_path, solver):
    problem = problem_from(tmp_path, MIXED, mixed_table(), f"solver={solver}")
    solution = as_guessed(problem)
    [found] = solution.observed(problem, problem.rows, solution.at(problem, problem.rows))
    np.testing.assert_allclose(found, both_sizes(0.3, 1.3, 0.4, 0.4), atol=1e-7)


@pytest.mark.parametrize("implicit", [False, True])
def test_fixed_steps_match_the_closed_form_and_its_slopes(tmp_path, implicit):
    table = closed(problem_from(tmp_path, MIXED, mixed_table()), implicit)
    point = np.array([0.3, 1.3, 0.4])
    slopes = approx_fprime(point, lambda x: both_sizes(*x, x[2]))
    np.testing.assert_allclose(table[:, 0], both_sizes(*point, 0.4), atol=1e-6)
    np.testing.assert_allclose(table[:, 1:], slopes, atol=1e-5)


def test_a_smooth_input_has_a_slope_by_its_lag_in_rates_and_in_observed_formulas(tmp_path):
    config = (
        "data: {file: table.csv}\nmodel: {equations: {x: u(t - lag)}, inputs: {u: linear},"
        "parameters: {lag: {guess: 0.7}}, initial: {x: 0}, observe: {y: x + u(t - lag)},"
        "doses: [{state: x, amount: 1, at: 11.5, lag: lag}]}"  # which comes after the last row
    )
    problem = problem_from(tmp_path, config, csv_of("t,u,y", [(t, 2 + t, 0) for t in TIMES]))
    since = np.maximum(TIMES - 0.7, 0)
    exact = [2 * TIMES + since**2 / 2 + 2 + since, -since - (since > 0)]
    np.testing.assert_allclose(closed(problem).T, exact, atol=1e-9)


@pytest.mark.parametrize("lag", [0.2, 0.7])  # 0.1 + 0.2 > 0.3, and 0.1 + 0.7 < 0.8
def test_a_row_at_an_arrival_sees_the_new_input_and_not_yet_the_bolus(tmp_path, lag):
    config = (
        "data: {file: table.csv}\nmodel: {equations: {x: 0}, inputs: [u], initial: {x: 0},"
        f"doses: [{{state: x, amount: 1, at: 0.1, lag: {lag}}}], observe: {{y: x + u(t - {lag})}}}}"
    )
    times = np.arange(10) / 10
    problem = problem_from(tmp_path, config, csv_of("t,u,y", [(t, 5 * (t > 0), 0) for t in times]))
    solution, arrives = as_guessed(problem), round(0.1 + lag, 1)
    [found] = solution.observed(problem, problem.rows, solution.at(problem, problem.rows))
    exact = 5 * (times >= arrives) + (times > arrives)
    np.testing.assert_allclose([found, closed(problem)[:, 0]], [exact, exact], atol=1e-9)


def test_the_script_follows_the_lags_and_takes_others(tmp_path):
    predict = imported(script_from(tmp_path, MIXED, mixed_table()))["predict"]
    np.testing.assert_allclose(predict(TIMES, 1)["y"], mixed(TIMES, size=2), atol=1e-7)
    other = {"dead": 2.2, "lag": 0.9}
    np.testing.assert_allclose(
        predict(TIMES, parameters=other)["y"], mixed(TIMES, **other), atol=1e-7
    )


def test_the_recipes_loss_sees_fixed_lags(tmp_path):
    fixed = "model.parameters={k: {guess: 0.3}, dead: 1.3, lag: 0.4}"
    problem = problem_from(tmp_path, MIXED, mixed_table(), fixed)
    data, law = jax.device_put(adam_lbfgs.data_of(problem, 0)), as_guessed(problem).law
    loss = adam_lbfgs.loss(problem.model, law, 1e-9, data, problem.space.guesses.flat)
    assert float(loss) == pytest.approx(np.mean(both_sizes(0.3, 1.3, 0.4, 0.4) ** 2), rel=1e-6)


def oral(_, k, *lags):
    return np.concatenate(
        [3 * (swallowed(TIMES - x, k) + swallowed(TIMES - 6 - x, k)) for x in lags]
    )


def oral_table(values):
    count = len(values) // len(TIMES)
    columns = np.repeat(range(count), len(TIMES)), np.tile(TIMES, count), values
    return csv_of("id,t,C", zip(*columns, strict=True))


def test_each_experiments_lag_is_found_from_afar_also_at_a_kink(tmp_path):
    values = oral(None, 0.3, 0.3, 1.0, 2.4) + 0.02 * np.random.default_rng(0).normal(size=42)
    values[len(TIMES) + 3] = -0.05  # at t = 1, which makes the kink there the optimum
    problem = problem_from(tmp_path, ORAL, oral_table(values))
    conclusion = fit_parameters(problem, members=1)
    best, covariance = curve_fit(
        lambda t, k, a, b: oral(t, k, a, 1, b), [], values, [0.3, 0.3, 2.4]
    )
    solution = conclusion.reported.solution
    assert solution.fit.parameters.flat == pytest.approx(np.insert(best, 2, 1), abs=1e-3)
    error = conclusion.findings.parameters["lag"].stderr
    assert error == pytest.approx(covariance[1, 1] ** 0.5, rel=0.1)

    other = problem_from(tmp_path, ORAL, oral_table(oral(None, 0.3, 4.7)))
    held_out = carried_over(problem, other, solution).fit.parameters.per_experiment
    assert held_out.item() == pytest.approx(4.7, abs=0.02)


@pytest.mark.parametrize(
    ("override", "message"),
    [("equations.A=-A(t - 1)", r"equations\.A: only an input can be delayed, but 'A' is a state"),
     ("equations.A=k(t - 1)", r"'k' is a parameter; a product is written k\*"),
     ("equations.A=w(t - 1)", "Only a name under model.inputs can be delayed"),
     ("equations.A=u(t + 1)", r"equations\.A: a lag must be 0 or more, but this one is -1"),
     ("equations.A=u(t - C)", "a lag may use only parameters and columns, but 'C' is a state"),
     ("equations.A=u(t - u)", "but 'u' is an input"),
     ("equations.A=u(2*t)", r"is written u\(t - lag\)"),
     ("equations.A=u(t - sin(t))", "a lag that does not change in time"),
     ("equations.A=u(t - (1.5 - size))", "but 1.5 - size is -0.5 in experiment '2'"),
     ("parameters.dead={guess: -1}", "a lag must be 0 or more, but dead is -1"),
     ("parameters.dead={guess: 1, min: -1}", r"parameters\.dead: a lag cannot be negative"),
     ("doses={state: A, amount: 1, at: 0, lag: C}", r"doses\[0\]\.lag: .* but 'C' is a state"),
     ("doses={state: A, amount: 1, at: 0, lag: -lag}", r"doses\[0\]\.lag: a lag must be 0"),
     ("initial.A=u(t - 1)", "but 'u' is an input")],
)  # fmt: skip
def test_bad_delays_are_refused_with_their_place(tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        problem_from(tmp_path, MIXED, mixed_table(), f"model.{override}")


def test_the_published_recipe_refuses_to_estimate_a_lag(tmp_path):
    with pytest.raises(InputError, match="method: paper cannot estimate a lag"):
        problem_from(tmp_path, MIXED, mixed_table(), "method=paper")


@pytest.mark.slow
def test_a_stored_run_predicts_with_another_lag(tmp_path):
    def heated(t, dead):
        return infused(t, 0.3) + 3 * infused(t - 3 - dead, 0.3)

    model = {
        "equations": {"x": "u(t - dead) - k*x*(t >= 0)"},
        "inputs": ["u"],
        "parameters": {"k": {"guess": 1, "min": 0}, "dead": {"guess": 0}},
        "initial": {"x": 0},
        "observe": ["x"],
    }
    values = heated(TIMES, 1.3) + 0.002 * np.random.default_rng(0).normal(size=len(TIMES))
    frame = pd.DataFrame({"t": TIMES, "u": PUMP, "x": values})
    ran = hode.run({"model": model, "ensemble": {"members": 1}}, data=frame, runs=tmp_path)
    result = hode.load(ran.run)
    assert result.parameters["dead"].value == pytest.approx(1.3, abs=0.01)
    assert result.equations == ran.equations
    later = result.predict({"parameters": {"dead": 5}})
    np.testing.assert_allclose(later.x, heated(later.t, 5), atol=0.02)
    steady = result.predict({"parameters": {"u": 2}})
    np.testing.assert_allclose(steady.x, 2 * infused(steady.t, 0.3), atol=0.02)
    with pytest.raises(InputError, match="a lag must be 0 or more"):
        result.predict({"parameters": {"dead": -1}})
