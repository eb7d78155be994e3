"""Verdicts on ordinary records that invite a confident wrong answer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import RandomProblem
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit
from support import fit_parameters, problem_of
from test_noise import DECAY, TIMES, decay, fitted

import hode
from hode.core.analysis.conclusion import ranking_of
from hode.core.analysis.verdict import judge
from hode.core.inference.multiple_shooting import Round
from hode.core.inference.problem import ADAPTIVE
from hode.core.inference.solution import verify
from hode.core.propose.proposal import Proposal
from hode.core.search.ranking import Finalist
from hode.core.search.refit import prepare, refit

pytestmark = pytest.mark.xdist_group("decay")


def noise(size, count=None, seed=0):
    return size * np.random.default_rng(seed).normal(size=count or len(TIMES))


def run(config, table, **options):
    return hode.run({"data": {"time": "t"}} | config, data=table, jobs=1, cache=True, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("slow_share", "slow_rate"), [(0.25, 0.1), (0.4, 0.15), (0.15, 0.05)])
def test_ten_points_of_two_phases_refute_one(slow_share, slow_rate):
    times = np.array([0, 0.2, 0.5, 1, 1.5, 3, 5, 8, 12, 20])
    values = decay(times, 1.4, 1 - slow_share) + decay(times, slow_rate, slow_share)
    problem = problem_of(DECAY % "automatic", times, 10 * values + noise(0.02, 10))
    assert fit_parameters(problem, 1).findings.verdict in ("approximate", "poor-fit")


def test_a_spike_does_not_hide_a_baseline():
    values = decay(TIMES) + 1 + noise(0.05)
    values[30] = 40
    found = fitted(values)
    assert (found.verdict, [one.value for one in found.outliers]) == ("approximate", [40])


def test_a_wrong_law_is_not_put_down_to_coloured_noise():
    found = fitted(10 / (1 + 0.8 * TIMES) + noise(0.03))
    assert found.verdict == "approximate"


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
def test_a_coefficient_near_zero_or_on_that_bound_is_no_doubt(sign):
    section = (DECAY % "normal").replace("-k*x", "b - k*x")
    section = section.replace("{k:", "{b: {guess: 0.01, min: 0}, k:")
    found = fit_parameters(
        problem_of(section, TIMES, decay(TIMES) + noise(sign * 0.05)), 1
    ).findings
    assert (found.parameters["b"].value > 0) == (sign > 0)
    assert (found.verdict, found.reasons[1][:13]) == ("determined", "b may be zero")


def test_a_fit_that_stopped_short_says_so_and_blames_nothing_else():
    problem = problem_of(DECAY % "normal", TIMES, decay(TIMES) + noise(0.05))
    ranking = ranking_of(problem, fit_parameters(problem, 1).reported)
    best = ranking.finalists[0].checked.solution
    off = best.with_parameters(best.fit.parameters._replace(shared=np.array([0.55, 10])))
    fit = off.fit._replace(nodes=off.at(problem, problem.nodes).states)
    early = refit(problem, (Round(1e4, 0),), Proposal((), fit))
    stopped = replace(ranking, finalists=[Finalist(early, verify(*prepare(problem, early)))])
    assert judge(problem, ranking, None).label == "determined"
    [reason] = judge(problem, stopped, None).reasons
    assert "stopped short of its optimum" in reason


@pytest.mark.slow
def test_a_substrate_that_runs_out_at_once_is_fitted_as_scipy_fits_it():
    times = np.linspace(0, 6, 13)

    def biomass(times, k, d):
        def rates(t, u):
            uptake = k * u[1] * u[0] / (1e-6 + u[0])
            return -uptake, 0.5 * uptake - d * u[1]

        return solve_ivp(rates, (0, 6), [2, 0.2], "Radau", times, rtol=1e-9, atol=1e-12).y[1]

    values = biomass(times, 1.6, 0.1) + noise(0.005, 13)
    section = (
        "definitions: {uptake: k*b*s/(1e-6 + s)}, equations: {s: -uptake, b: 0.5*uptake - d*b},"
        "parameters: {k: {guess: 1.2, min: 0}, d: {guess: 0.2, min: 0}},"
        "initial: {s: 2, b: 0.2}, observe: [b], noise: normal"
    )
    conclusion = fit_parameters(problem_of(section, times, values), 1)
    best, covariance = curve_fit(biomass, times, values, [1.6, 0.1], epsfcn=1e-8)
    found = conclusion.findings.parameters.values()
    assert conclusion.reported.solution.fit.substeps == ADAPTIVE
    np.testing.assert_allclose([one.value for one in found], best, rtol=1e-4)
    np.testing.assert_allclose([one.stderr for one in found], np.sqrt(np.diag(covariance)), 0.03)


@pytest.mark.slow
@pytest.mark.parametrize(("baseline", "verdict"), [(0, "determined"), (3, "poor-fit")])
def test_later_rows_count_in_the_verdict_of_every_stage(baseline, verdict):
    values = np.maximum(decay(TIMES), baseline) + noise(0.05)
    values[3] = 0
    model = {
        "equations": {"x": "-k*x"},
        "parameters": {"k": {"guess": 1, "min": 0}},
        "initial": {"x": {"guess": 5}},
        "observe": ["x"],
    }
    config = {"data": {"time": "t", "train": [0, 2.3]}, "model": model}
    for stage in ("distill", "run"):
        result = run(config, pd.DataFrame({"t": TIMES, "x": values}), stage=stage)
        assert result.verdict == verdict
    assert "1 outlier was set aside: x = 0 on line 5" in " ".join(str(result).split())
    labels = [line.get_label() for line in result.figures()["fit"].axes[0].lines]
    assert "outlier" in labels


@pytest.mark.slow
def test_two_rates_that_can_swap_are_both_named():
    values = 4 * (np.exp(-0.3 * TIMES) - np.exp(-1.1 * TIMES)) + noise(0.005)
    model = {"equations": {"m": "f"}, "unknown": {"f": ["t", "m"]}, "initial": {"m": 0}}
    config = {"model": model | {"observe": ["m"]}, "ensemble": {"members": 2}}
    result = run(config, pd.DataFrame({"t": TIMES, "m": values}), stage="distill")
    rates = [-float(one.equations["m"].diff("m")) for one in (result, result.alternatives[0])]
    assert result.verdict == "ambiguous"
    assert sorted(rates) == pytest.approx([0.3, 1.1], rel=0.03)


@pytest.mark.slow
def test_a_time_limit_gives_the_best_so_far_and_says_so():
    problem = RandomProblem("discover", 0)
    result = run(problem.config(), problem.table, overrides={"discover.time_limit": 1e-3})
    assert (result.verdict, problem.is_true(result.equations)) == ("ambiguous", True)
    assert any("time limit ended the search" in reason for reason in result.reasons)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "number"), [("discover", 2), ("parameters", 3)])
def test_units_and_origins_change_neither_law_nor_verdict_nor_relative_errors(task, number):
    problems = [RandomProblem(task, number, natural) for natural in (True, False)]
    results = [run(one.config(), one.table, stage="run") for one in problems]
    assert [one.is_true(x.equations) for one, x in zip(problems, results, strict=True)] == [1, 1]
    assert results[0].verdict == results[1].verdict
    assert results[0].weight == pytest.approx(results[1].weight, abs=0.05)
    numbers = ([*x.parameters.values(), *sum(x.coefficients.values(), ())] for x in results)
    natural, changed = ([one.stderr / one.value for one in own] for own in numbers)
    assert changed == pytest.approx(natural, rel=0.05)


@pytest.mark.slow
def test_a_slice_of_the_benchmark_is_never_confidently_wrong():
    each = (RandomProblem("discover", number) for number in range(22))
    problems = [one for one in each if len(one.states) == 1][:6]
    rows = pd.DataFrame(one.scored(run(one.config(), one.table)) for one in problems)
    assert rows.true[rows.verdict == "determined"].all()
    assert rows.listed.sum() >= 5
    assert rows.banded[rows.noise != "process"].mean() > 0.8
