"""Signs and comparisons in the rates, against closed forms and SciPy."""

import jax
import numpy as np
import pytest
from scipy.optimize import approx_fprime, curve_fit
from support import csv_of, fit_parameters, imported, model_of, points_at, problem_of, script_from

from hode.core.expression.parse import parse
from hode.core.expression.tree import Name, substitute, weight_name
from hode.core.inference.levenberg_marquardt import minimise
from hode.core.laws.terms import Factor, Term
from hode.core.model.equations import Conditions
from hode.core.model.parameters import Parameters
from hode.core.propose.proposal import Proposal
from hode.core.search.ranking import finalise
from hode.core.search.refit import SEARCH, refit
from hode.core.solvers.adaptive import SolverSettings, solve
from hode.core.solvers.fixed_step import MeshIntervals, advance
from hode.core.solvers.hybrid import vector_field
from hode.core.solvers.tape import assemble

NO_LAW = assemble([], [])
compiled_advance = jax.jit(advance, static_argnums=0)


def coulomb(t, k=50.0, friction=0.35, x=-0.1):
    """A mass on a spring with dry friction: half cycles about alternate centres, until it rests."""
    path, start = np.zeros_like(t), 0.0
    while abs(k * x) > friction:
        centre = np.sign(x) * friction / k
        path = np.where(t >= start, centre + (x - centre) * np.cos(k**0.5 * (t - start)), path)
        x, start = 2 * centre - x, start + np.pi / k**0.5
    return np.where(t >= start, x, path)


def system(equations, x=0, more=""):
    return model_of(f"equations: {{{equations}}}, initial: {{x: {x}, v: 0}}, observe: [x], {more}")


def solved(model, times, implicit=False):
    path = solve(
        model, NO_LAW, Parameters(), points_at(times), SolverSettings(np.ones(2), implicit)
    )
    assert path.failure is None
    return path.states[0]


def stepped(model, numbers, start, length, steps):
    at = Conditions(np.zeros(1), np.zeros((0, 1)), np.zeros((0, 1)))
    intervals = MeshIntervals(at, np.full(1, length), np.zeros((4, 0, 1)), np.ones(2))
    field = vector_field(model, NO_LAW, linearised=True).with_numbers(np.array(numbers, float))
    return compiled_advance(False, field, intervals, np.array(start, float)[:, None], steps)


CLOSED_FORMS = {
    "friction": ("x: v, v: -50*x - 0.35*sign(v)", -0.1, coulomb),
    "friction by comparisons": ("x: v, v: -50*x - 0.35*(v > 0) + 0.35*(0 > v)", -0.1, coulomb),
    "breakaway": ("x: v, v: t - sign(v)", 0, lambda t: np.maximum(t - 1, 0) ** 3 / 6),
    "at a row": ("x: t >= 2, v: 0", 0, lambda t: np.maximum(t - 2, 0)),
    "pulse": ("x: 1000*(2.03 < t < 2.031), v: 0", 0, lambda t: 1.0 * (t > 2.03)),
    "pulse of one switch": ("x: 500*(abs(t - 2.3) < 0.001), v: 0", 0, lambda t: 1.0 * (t > 2.3)),
    "slow departure": ("x: v > 0, v: t**2", 0, lambda t: t),
    "thermostat": ("x: 2*(x < 1) - x, v: 0", 0, lambda t: np.minimum(2 - 2 * np.exp(-t), 1)),
    "in a divisor": ("x: 1 - 2/(1 + 3*(x < 1)), v: 0", 0, lambda t: np.minimum(t / 2, 1)),
    "empty": ("x: -(x > 0), v: 0", 1.03, lambda t: np.maximum(1.03 - t, 0)),
    "ties": ("x: (v > 0) + 2*(v >= 0) + 4*(v < 0) + sign(v), v: 0", 0, lambda t: 2 * t),
    "guard": ("x: (x >= 0)*2, v: 0", 0, lambda t: 2 * t),
    "nested": ("x: x < 1 + 9*(t > 2.2), v: 0", 0, lambda t: np.maximum(np.minimum(t, 1), t - 1.2)),
}


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("case", CLOSED_FORMS)
def test_adaptive_solves_match_closed_forms(case, implicit):
    (equations, start, exact), times = CLOSED_FORMS[case], np.linspace(0, 4, 9)
    found = solved(system(equations, start), times, implicit)
    np.testing.assert_allclose(found, exact(times), atol=3e-7)


@pytest.mark.parametrize("case", [case for case in CLOSED_FORMS if "pulse" not in case])
def test_fixed_steps_converge_to_the_same(case):
    equations, start, exact = CLOSED_FORMS[case]
    end = stepped(system(equations, start), [], [start, 0], 4.0, 4096).end[0, 0]
    assert end == pytest.approx(exact(np.array(4.0)), rel=1e-3, abs=2e-5)


def test_friction_holds_without_creeping_in_long_steps():
    flow = stepped(system("x: v, v: -x - sign(v)"), [], [0.9, 0], 100.0, 10)
    assert flow.end[:, 0].tolist() == pytest.approx([0.9, 0], abs=1e-12)


def test_a_relay_that_trips_ever_faster_comes_to_rest():
    found = solved(system("x: 2*(v - x), v: 2*(x < 1) - v"), np.linspace(0, 30, 150))
    np.testing.assert_allclose(found[-50:], 1, atol=1e-3)


@pytest.mark.parametrize("when", [1.0, 1.13, 1.5, 1.99])
def test_long_steps_give_a_switch_in_time_its_exact_area_and_slope(when):
    model = system("x: t > when, v: 0", more="parameters: {when: {guess: 1}}")
    flow = stepped(model, [when], [0, 0], 4.0, 4)
    assert (flow.end[0, 0], flow.by_parameters[0, 0, 0]) == pytest.approx((4 - when, -1))


def test_slopes_through_switches_match_finite_differences():
    equations = "x: v + (x*x > c), v: -x - F*sign(v) + (t > when)"
    model = system(equations, more="parameters: {c: {guess: 1}, F: {guess: 1}, when: {guess: 1}}")

    def flow(point):
        return stepped(model, point[2:], point[:2], 6.0, 40)

    point = np.array([0.2, 1.5, 0.8, 0.4, 2.5])
    slopes = np.hstack([flow(point).by_start, flow(point).by_parameters[:, :3]])[..., 0]
    differences = approx_fprime(point, lambda x: np.array(flow(x).end[:, 0]))
    np.testing.assert_allclose(slopes, differences, atol=1e-4)


def step_in_time(t, level, half, when):
    rise = -np.expm1(-np.maximum(t - when, 0))
    return -(level - half) * np.expm1(-t) + 2 * half * rise


def step_in_state(t, level, half, threshold):
    when = -np.log1p(-threshold / (level - half))
    return step_in_time(t, level, half, when)


@pytest.mark.parametrize(
    ("form", "curve", "true", "guess"),
    [("sign(t - c)", step_in_time, 3.1, 2.5), ("t > c", step_in_time, 3.0, 3.6),
     ("sign(x - c)", step_in_state, 0.8, 0.65)],
)  # fmt: skip
def test_a_law_with_a_step_is_refitted_without_a_further_compilation(form, curve, true, guess):
    times = np.linspace(0, 8, 41)
    values = curve(times, 1.5, 0.5, true) + 0.01 * np.random.default_rng(0).normal(size=41)
    section = "equations: {x: f - x}, unknown: {f: [x, t]}, initial: {x: 0}, observe: [x]"
    problem = problem_of(section, times, values)
    step = Factor(substitute(parse(form), {"c": Name(weight_name(0))}), (guess,))
    assert refit(problem, SEARCH, Proposal(((Term(1.0, ()),),), problem.first_fit()))
    programs = len(minimise.programs)
    start = Proposal(((Term(1.2, ()), Term(0.4, (step,))),), problem.first_fit())
    finalist = finalise(problem, np.inf, refit(problem, SEARCH, start))
    best, covariance = curve_fit(curve, times, values, [1.5, 0.5, true])
    error = finalist.refit.evidence.covariance(1.0)[2, 2] ** 0.5
    assert finalist.refit.parameters.law[2] == pytest.approx(best[2], abs=0.3 * error)
    assert error == pytest.approx(covariance[2, 2] ** 0.5, rel=0.25)
    assert len(minimise.programs) == programs


@pytest.mark.parametrize("case", [case for case in CLOSED_FORMS if case != "slow departure"])
def test_the_script_matches_the_closed_forms(tmp_path, case):
    """Its ramps are narrow, but a state that leaves as t**3 stays on one for long."""
    (equations, start, exact), times = CLOSED_FORMS[case], np.linspace(0, 4, 9)
    model = f"{{equations: {{{equations}}}, initial: {{x: {start}, v: 0}}, observe: [x]}}"
    table = csv_of("t,x", zip(times, exact(times), strict=True))
    script = imported(script_from(tmp_path, f"data: {{file: table.csv}}\nmodel: {model}", table))
    np.testing.assert_allclose(script["solve"](times)[:, 0], exact(times), atol=1e-4)


def test_friction_that_sticks_is_fitted_with_the_errors_of_the_closed_form():
    times = np.linspace(0, 4, 101)
    values = coulomb(times) + 1e-3 * np.random.default_rng(0).normal(size=101)
    section = (
        "equations: {x: v, v: -k*x - F*sign(v)}, initial: {x: -0.1, v: 0}, observe: [x],"
        "parameters: {k: {guess: 40, min: 0}, F: {guess: 0.2, min: 0}}, noise: normal"
    )
    findings = fit_parameters(problem_of(section, times, values), members=1).findings
    best, covariance = curve_fit(coulomb, times, values, [50, 0.35])
    found, errors = findings.parameters.values(), np.sqrt(np.diag(covariance))
    assert np.all(np.abs([one.value for one in found] - best) < 0.5 * errors)
    assert [one.stderr for one in found] == pytest.approx(errors, rel=0.1)
    assert findings.verdict == "determined"


@pytest.mark.parametrize(
    ("rate", "observed", "curve", "within"),
    [("-k*x*(t > day)", "x", lambda t: np.exp(-0.3 * np.maximum(t - 2007.3, 0)), 0.05),
     ("-k*x", "x + (t > day)", lambda t: np.exp(-0.3 * (t - 2000)) + (t > 2007.3), 0.11)],
)  # fmt: skip
def test_a_day_is_found_from_a_guess_beyond_the_record(rate, observed, curve, within):
    times = np.linspace(2000, 2012, 61)
    values = curve(times) + 0.005 * np.random.default_rng(0).normal(size=61)
    section = (
        f"equations: {{x: {rate}, v: 0}}, initial: {{x: 1, v: 0}}, observe: {{y: {observed}}},"
        "parameters: {k: {guess: 1, min: 0}, day: {guess: 2050}}, noise: normal"
    )
    found = fit_parameters(problem_of(section, times, values), members=1).findings.parameters
    assert found["day"].value == pytest.approx(2007.3, abs=within)
