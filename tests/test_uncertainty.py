"""Standard errors, bands, free directions and advice."""

from collections import Counter

import numpy as np
import pytest
from support import monomial, points_at, problem_of, start_near
from test_selection import SECTION, TRUE, searched, solution

from hode.core.analysis.bands import bands_of
from hode.core.analysis.conclusion import conclude
from hode.core.analysis.standard_errors import standard_errors
from hode.core.analysis.verdict import judge
from hode.core.data.trajectory import Trajectory
from hode.core.inference.forecast import trajectory_of
from hode.core.laws.terms import law, structure
from hode.core.propose.proposal import Proposal
from hode.core.search.ranking import Ranking, solved
from hode.core.search.refit import SEARCH, refit
from hode.core.search.search import Proposers, search
from hode.core.search.trajectory_scorer import TrajectoryScorer
from hode.core.tasks import in_turn

TIMES = np.linspace(0, 4, 41)


def ranking_of(problem, candidate=()):
    fit = problem.first_fit()._replace(noise=0.05 * problem.spread)
    [best] = solved(problem, [refit(problem, SEARCH, Proposal(candidate, fit))], in_turn)
    return Ranking([best], np.ones(1), best.refit.evidence.variance_inflation, [])


def concluded(problem, ranking):
    return conclude(problem, ranking, judge(problem, ranking, None), 0, in_turn)


def noisy(values, size, seed=0):
    return values + size * np.random.default_rng(seed).normal(size=np.shape(values))


@pytest.mark.slow
def test_intervals_cover_the_truth_95_times_in_100():
    section = (
        "equations: {x: r*x + loss}, unknown: {loss: x}, parameters: {r: {guess: 1}},"
        "initial: {x: {guess: 0.3}}, observe: x"
    )
    true, covered = np.array([1.7, 0.2, -0.85]), []
    for seed in range(200):
        problem = problem_of(section, TIMES, noisy(2 / (1 + 9 * np.exp(-1.7 * TIMES)), 0.03, seed))
        ranking = ranking_of(problem, ((monomial(-0.7, "x", "x"),),))
        values = ranking.finalists[0].refit.parameters.common
        covered.append(np.abs(values - true) <= 1.96 * standard_errors(problem, ranking))
    assert np.mean(covered, axis=0) == pytest.approx(0.945, abs=0.045)


def test_bands_of_a_straight_line_are_those_of_linear_regression():
    section = "equations: {x: v}, parameters: {v: {guess: 2}}, initial: {x: {guess: 1}}, observe: x"
    measured = noisy(1 + 2 * TIMES, 0.1)
    problem = problem_of(section, TIMES, measured)
    conclusion, later = concluded(problem, ranking_of(problem)), np.linspace(0, 12, 7)
    (slope, start), covariance = np.polyfit(TIMES, measured, 1, cov=True)
    assert conclusion.findings.to_dict()["parameters"]["v"] == pytest.approx(
        {"value": slope, "stderr": covariance[0, 0] ** 0.5}, 1e-3
    )
    trajectories = [trajectory_of(problem, points_at(later), draw) for draw in conclusion.draws]
    deviation = np.sqrt(np.diag(np.vander(later, 2) @ covariance @ np.vander(later, 2).T))
    assert np.std([trajectory.series["x"] for trajectory in trajectories], axis=0) == pytest.approx(
        deviation, 0.25
    )
    lower, upper, diverged = bands_of(trajectories)
    assert np.all(
        (lower.series["x"] < start + slope * later) & (start + slope * later < upper.series["x"])
    )
    assert not diverged.any()
    assert conclusion.findings.to_dict()["advice"] == []


def test_a_band_holds_a_further_draw_95_times_in_100_and_ends_once_half_diverge():
    values = np.random.default_rng(0).normal(size=(80, 4000))
    values[:40, -1] = np.nan
    lower, upper, diverged = bands_of(
        [Trajectory(points_at(np.arange(4000)), {"x": row}) for row in values[:79]]
    )
    inside = (lower.series["x"] < values[79]) & (values[79] < upper.series["x"])
    assert inside.mean() == pytest.approx(0.95, abs=0.01)
    assert np.isnan(lower.series["x"][-1])
    assert diverged[-2:] == pytest.approx([0, 40 / 79])


@pytest.mark.parametrize(
    ("rate", "reason"),
    [
        ("-a*b*x", "Only the product of a and b is determined."),
        ("-a*x/b**2", "For any c, the fit stays the same on multiplying a by c, b by c**(1/2)."),
        ("-a*x - 3*b*x", "The fit stays the same if these change in the ratio 1 : -0.333: a; b."),
    ],
)
def test_a_free_combination_is_named(rate, reason):
    section = f"equations: {{x: {rate}}}, parameters: {{a: {{guess: 0.3}}, b: {{guess: 0.8}}}}"
    problem = problem_of(
        f"{section}, initial: {{x: 2}}, observe: x", TIMES, noisy(2 * np.exp(-TIMES), 0.01)
    )
    answer = concluded(problem, ranking_of(problem)).findings.to_dict()
    assert (answer["verdict"], answer["reasons"], answer["advice"]) == ("ambiguous", [reason], [])


def test_a_free_scale_is_named_banded_and_settled_by_one_measurement():
    section = (
        "equations: {x: b*h, h: -h}, parameters: {b: {guess: 1, min: 0}},"
        "initial: {x: 0, h: {guess: 2, min: 0}}, observe: x"
    )
    problem = problem_of(section, TIMES, noisy(3 - 3 * np.exp(-TIMES), 0.02))
    conclusion = concluded(problem, ranking_of(problem))
    answer, draws = conclusion.findings.to_dict(), conclusion.draws
    assert answer["reasons"] == [
        "The data leave the scale of h free. Only the product of b and h(0) is determined."
    ]
    [plan] = answer["advice"]
    assert (plan["kind"], plan["state"], len(plan["times"]), plan["settles"]) == (
        "state",
        "h",
        1,
        True,
    )
    lower, upper, _ = bands_of([trajectory_of(problem, points_at(TIMES), draw) for draw in draws])
    assert upper.series["h"][0] > 2 * lower.series["h"][0]
    assert np.max(upper.series["x"] - lower.series["x"]) < 0.05


def test_no_measurement_is_advised_for_a_value_on_its_bound():
    section = "equations: {x: -k*h, h: -h}, parameters: {k: {guess: 2, min: 1.01}}"
    measured = noisy(np.exp(-TIMES), 0.05)
    problem = problem_of(f"{section}, initial: {{x: 1, h: 1}}, observe: x", TIMES, measured + 0.005)
    answer = concluded(problem, ranking_of(problem)).findings.to_dict()
    assert (answer["reasons"], answer["advice"]) == (["k sits on its bound, 1.01."], [])


def food_chain(stop, relative=0.0):
    times = np.arange(0, stop + 0.01, 0.05)
    path = solution(times, -1, 1, -1)
    draw = np.random.default_rng(0).normal(size=(2, len(times)))
    problem = problem_of(
        SECTION, times, *(path[::2] + (relative * path[::2] if relative else 0.02) * draw)
    )
    nodes = np.array([np.interp(problem.mesh.time, times, row) for row in path])
    return problem, start_near(nodes, np.full(2, 0.02))


@pytest.mark.slow
def test_the_band_includes_the_rivals_and_the_advice_settles_them():
    problem, fit = food_chain(2)
    conclusion = concluded(problem, searched(problem, fit, law([monomial(-1.2, "y", "z")]))[1])
    answer, draws = conclusion.findings.to_dict(), conclusion.draws
    assert answer["verdict"] == "ambiguous"
    later = np.linspace(0, 4, 7)
    lower, upper, _ = bands_of([trajectory_of(problem, points_at(later), draw) for draw in draws])
    true = solution(later, -1, 1, -1)[1][1:]
    assert np.all((lower.series["y"][1:] < true) & (true < upper.series["y"][1:]))
    tapes = Counter(draw.law.tape.tobytes() for draw in draws)
    assert len(tapes) > 2
    assert max(tapes.values()) / len(draws) == pytest.approx(answer["weight"], abs=0.1)

    [until] = (plan["until"] for plan in answer["advice"] if plan["kind"] == "longer")
    problem, fit = food_chain(until)
    _, ranking = searched(problem, fit, law([monomial(-1.2, "y", "z")]))
    assert ranking.finalists[0].refit.structure == structure((TRUE,))
    assert judge(problem, ranking, None).label == "determined"


@pytest.mark.parametrize("relative", [0.0, 0.03])
@pytest.mark.slow
def test_measurements_are_weighted_only_where_the_noise_grows(relative):
    problem, fit = food_chain(5, relative)
    proposers = Proposers([lambda scorer, number: [Proposal((TRUE,), fit)]])
    scorer = search(TrajectoryScorer(problem, in_turn), proposers, 3)
    assert scorer.problem.observation.structure.grows == bool(relative)
    assert scorer.leader.structure == structure((TRUE,))
