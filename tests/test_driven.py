"""Solves and fits with several experiments, inputs, doses and stated noise."""

import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import curve_fit, least_squares
from support import as_guessed, csv_of, fit_parameters, problem_from, script_from

from hode.core.data.points import Points
from hode.core.inference.held_out import carried_over
from hode.core.inference.levenberg_marquardt import minimise
from hode.core.inference.solution import check
from hode.core.papers import adam_lbfgs

DOSING = """\
data: {file: table.csv, experiment: id}
model:
  equations: {A: -2*A, C: 2*A - k*C}
  parameters: {k: {guess: %s, min: 0, per_experiment: true}, F: {guess: %s, min: 0}}
  doses:
    - {state: A, amount: F*size, at: [0, 3]}
    - {state: C, amount: 4, at: 5.5, duration: 1e-4}
    - {state: C, amount: 1, at: 1, duration: 6}
  start: 0
  initial: {A: 0, C: 0}
  observe: C
"""
TIMES = np.array([0.4, 1, 2, 3, 4.5, 6, 8, 11])


def concentration(t, k, share, size):
    """The closed form of DOSING."""

    def swallowed(s):
        return np.where(s > 0, 2 / (2 - k) * (np.exp(-k * s) - np.exp(-2 * s)), 0)

    def infused(s):
        return -np.expm1(-k * np.maximum(s, 0)) / k

    oral = share * size * (swallowed(t) + swallowed(t - 3))
    pulse = 4 / 1e-4 * (infused(t - 5.5) - infused(t - 5.5 - 1e-4))
    return oral + pulse + (infused(t - 1) - infused(t - 7)) / 6


def subjects(count, noise):
    rng = np.random.default_rng(count)
    rates, sizes = rng.uniform(0.2, 0.6, count), rng.uniform(5, 15, count)
    times = TIMES * rng.uniform(0.9, 1.1, (count, 1)) ** (TIMES != 3)
    values = concentration(times, rates[:, None], 0.7, sizes[:, None])
    values += noise * rng.normal(size=values.shape)
    rows = [
        [e, sizes[e], *pair] for e in range(count) for pair in zip(times[e], values[e], strict=True)
    ]
    return csv_of("id,size,t,C", rows), rates, sizes, times, values


@pytest.mark.parametrize("solver", ["explicit", "implicit"])
def test_doses_match_the_closed_form(tmp_path, solver):
    table, _, sizes, _, _ = subjects(3, 0)
    problem = problem_from(tmp_path, DOSING % (0.3, 0.7), table, f"solver={solver}")
    times = np.linspace(0, 12, 49)
    points = Points.of(problem.record.experiments, [times] * 3)
    gut, blood = as_guessed(problem).at(problem, points).states.reshape(2, 3, -1)
    np.testing.assert_allclose(blood, concentration(times, 0.3, 0.7, sizes[:, None]), atol=1e-7)
    assert gut[:, 0].tolist() == [0, 0, 0]  # a point at the time of a bolus comes before it


def test_the_recipes_loss_sees_the_same_doses(tmp_path):
    table, _, sizes, times, values = subjects(3, 0.1)
    problem = problem_from(tmp_path, DOSING % (0.3, 0.7), table)
    no_law, data = as_guessed(problem).law, adam_lbfgs.data_of(problem, 0)
    loss = adam_lbfgs.loss(
        problem.model, no_law, 1e-9, jax.device_put(data), problem.space.guesses.flat
    )
    expected = np.mean((concentration(times, 0.3, 0.7, sizes[:, None]) - values) ** 2)
    assert float(loss) == pytest.approx(expected, rel=1e-6)


def script_of(folder, table):
    return script_from(folder, DOSING % (0.3, 0.7), table)


def test_the_script_takes_other_parameters_covariates_and_doses(tmp_path):
    script, times = {"__name__": "equations"}, np.linspace(0, 9, 10)
    exec(script_of(tmp_path, subjects(2, 0)[0]), script)
    found = script["predict"](times, 1, parameters={"k": 0.9, "F": 0.2, "size": 7})
    np.testing.assert_allclose(found["C"], concentration(times, 0.9, 0.2, 7), atol=1e-7)
    found = script["solve"](times, initial={"C": 3}, doses=[("C", 4, 2)])
    exact = 3 * np.exp(-0.3 * times) + 2 * np.exp(-0.3 * (times - 4)) * (times > 4)
    np.testing.assert_allclose(found[:, 1], exact, atol=1e-7)
    with pytest.raises(KeyError, match="no kk to set"):
        script["solve"](parameters={"kk": 1})


def test_the_script_repeats_every_experiment(tmp_path):
    table, _, sizes, _, _ = subjects(2, 0)
    script = script_of(tmp_path, table)
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    which, t, _, blood = np.loadtxt(printed.splitlines()[1:], delimiter=",").T
    np.testing.assert_allclose(
        blood, concentration(t, 0.3, 0.7, sizes[which.astype(int)]), atol=1e-7
    )


@pytest.mark.parametrize(
    ("kind", "integral"), [("held", [0, 0, 4, 20]), ("linear", [0, 1, 11, 35]), ("cubic", None)]
)
def test_inputs_are_held_or_interpolated(tmp_path, kind, integral):
    times = np.array([0.0, 1, 3, 5]) if integral else np.linspace(0, 2, 21)
    inputs = np.array([0, 2, 8, 16]) if integral else times**3
    config = (
        "data: {file: table.csv}\n"
        f"model: {{equations: {{x: u}}, inputs: {{u: {kind}}}, initial: {{x: 0}}, observe: x}}"
    )
    problem = problem_from(
        tmp_path, config, csv_of("t,u,x", zip(times, inputs, times, strict=True))
    )
    path = as_guessed(problem).at(problem, problem.rows)
    np.testing.assert_allclose(path.states[0], integral or times**4 / 4, atol=1e-9)


def test_a_stiff_fit_of_several_subjects_gives_lapack_one_matrix_at_a_time(tmp_path, monkeypatch):
    """A stack waits for XLA's thread pool from inside it, so that two fits at once can hang."""

    def show(key, function, leaves):
        raise LookupError(jax.jit(function).lower(*leaves).as_text())

    monkeypatch.setattr(minimise, "_program", show)
    config = DOSING % (1, 1.5) + "solver: implicit\n"
    with pytest.raises(LookupError) as program:
        fit_parameters(problem_from(tmp_path, config, subjects(4, 0.1)[0]))
    calls = re.findall(r"@lapack_d(\w+)_ffi.* : \(tensor<([\dx]+)xf64>", str(program.value))
    assert {name for name, _ in calls} >= {"potrf", "trsm"}
    assert {shape.count("x") for _, shape in calls} == {1}


@pytest.mark.slow
def test_shared_and_own_values_match_scipy_and_compile_once(tmp_path):
    table, rates, sizes, times, values = subjects(40, 0.1)

    def misses(numbers):
        return np.ravel(
            concentration(times, numbers[1:, None], numbers[0], sizes[:, None]) - values
        )

    best = least_squares(misses, [0.7, *rates], xtol=1e-14, ftol=1e-14)
    variance = 2 * best.cost / (values.size - len(best.x))
    errors = np.sqrt(variance * np.diag(np.linalg.inv(best.jac.T @ best.jac)))
    compiled = len(minimise.programs)
    problem = problem_from(tmp_path, DOSING % (1, 1.5), table)
    conclusion = fit_parameters(problem)
    solution, answer = conclusion.reported.solution, conclusion.findings.to_dict()
    assert len(minimise.programs) - compiled <= 2  # one for the starts, and one for the refits
    found = [answer["parameters"]["F"], *(one["parameters"]["k"] for one in answer["experiments"])]
    np.testing.assert_allclose([entry["value"] for entry in found], best.x, rtol=2e-4)
    np.testing.assert_allclose([entry["stderr"] for entry in found], errors, rtol=1e-2)
    assert (answer["verdict"], answer["equations"]["C"]) == ("determined", "2*A - k*C")

    table, rates, *_ = subjects(2, 0)
    other = problem_from(tmp_path, DOSING % (1, 1.5), table)
    carried = carried_over(problem, other, solution)
    assert carried.fit.parameters.common.tolist() == solution.fit.parameters.common.tolist()
    np.testing.assert_allclose(carried.fit.parameters.per_experiment[0], rates, rtol=0.01)
    assert check(other, carried).rmse < 0.03


@pytest.mark.parametrize(("understated", "verdict"), [(1, "determined"), (3, "approximate")])
def test_stated_deviations_are_used_as_they_are(tmp_path, understated, verdict):
    rng, times = np.random.default_rng(0), np.linspace(0, 4, 30)
    stated = rng.uniform(0.02, 0.3, 30)
    values = 5 * np.exp(-0.8 * times) + understated * stated * rng.normal(size=30)
    config = (
        "data: {file: table.csv, sd: error}\n"
        "model: {equations: {x: -k*x}, parameters: {k: {guess: 1}}, initial: {x: {guess: 3}}, "
        "observe: x}"
    )
    table = csv_of("t,x,error", zip(times, values, stated, strict=True))
    answer = fit_parameters(problem_from(tmp_path, config, table)).findings.to_dict()
    best, covariance = curve_fit(
        lambda t, k, x: x * np.exp(-k * t), times, values, [1, 5], stated, absolute_sigma=True
    )
    density = stats.norm(best[1] * np.exp(-best[0] * times), stated).logpdf(values)
    assert answer["parameters"]["k"]["value"] == pytest.approx(best[0], rel=1e-4)
    assert answer["scores"]["neg_log_likelihood"] == pytest.approx(-density.sum(), rel=1e-6)
    assert answer["verdict"] == verdict
    widened = answer["parameters"]["k"]["stderr"] / np.sqrt(covariance[0, 0])
    assert widened == pytest.approx(understated, rel=0.3 if understated > 1 else 1e-3)
