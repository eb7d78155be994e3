from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.special import logsumexp
from support import integrate, model_of, monomial, problem_of, start_near

from hode.core.analysis.verdict import judge
from hode.core.expression.parse import parse
from hode.core.expression.text import to_text
from hode.core.inference.levenberg_marquardt import minimise
from hode.core.laws.canonical import expand
from hode.core.laws.informed_prior import informed_prior
from hode.core.laws.terms import Factor, law, structure, term
from hode.core.methods.method import LearnedRates
from hode.core.methods.network_distiller import NetworkDistiller
from hode.core.propose.proposal import Proposal
from hode.core.propose.reference import Reference
from hode.core.search.equivalence import Equivalence
from hode.core.search.evidence import structure_cost
from hode.core.search.moves import neighbours
from hode.core.search.pruning import without_a_constant, without_idle_terms
from hode.core.search.ranking import finalise, rank
from hode.core.search.refit import SEARCH, refit
from hode.core.search.search import search
from hode.core.search.trajectory_scorer import TrajectoryScorer
from hode.core.tasks import in_turn

SECTION = (
    "equations: {x: x - x*y, y: dy, z: -z + y*z}, unknown: {dy: [x, y, z]},"
    "initial: {x: 0.5, y: 1, z: 2}, observe: [x, z]"
)
TRUE = law([monomial(-0.7, "y"), monomial(1.4, "x", "y"), monomial(-0.6, "y", "z")])


def solution(times, a=-0.7, b=1.4, c=-0.6):
    return integrate(
        lambda x, y, z: [x - x * y, a * y + b * x * y + c * y * z, -z + y * z], [0.5, 1, 2], times
    )


def setting(stop, noise):
    """A problem, and a start near its true trajectory."""
    times = np.linspace(0, stop, 61)
    measured = solution(times)[::2] + noise * np.random.default_rng(0).normal(size=(2, 61))
    problem = problem_of(SECTION, times, *measured)
    nodes = np.array([np.interp(problem.mesh.time, times, row) for row in solution(times)]) * 1.02
    return problem, start_near(nodes, np.full(2, 0.02))


def searched(problem, fit, first):
    scorer = TrajectoryScorer(problem, in_turn)
    scorer.offer("", [Proposal((first,), fit)])
    for _ in range(3):
        scorer.improve("")
    return scorer, rank(problem, scorer.ranked(), scorer.variance_inflation, in_turn)


def numbers_of(trial):
    return [number for term in trial.candidate[0] for number in term.numbers]


def test_a_refit_reaches_the_maximum_likelihood_and_its_evidence_matches_an_integral():
    problem, fit = setting(6, 0.01)
    times, data = problem.record.times, problem.record.values.T
    found = finalise(problem, np.inf, refit(problem, SEARCH, Proposal((TRUE,), fit))).refit
    numbers = np.array([t.coefficient for t in found.candidate[0]])

    def misses(values):
        return solution(times, *values)[::2] - data

    best = least_squares(
        lambda v: (misses(v) / found.fit.noise[:, None]).ravel(), [-0.7, 1.4, -0.6]
    )
    np.testing.assert_allclose(numbers, best.x, rtol=1e-4)

    # Gauss-Hermite quadrature of likelihood times Cauchy prior, around the optimum.
    root = np.linalg.cholesky(np.linalg.inv(best.jac.T @ best.jac))
    x, y, z = found.fit.nodes
    columns = np.array([y, x * y, y * z])
    natural = np.sqrt(np.mean((numbers @ columns) ** 2) / np.mean(columns**2, axis=1))
    points, weights = np.polynomial.hermite_e.hermegauss(3)
    logs = []
    for index in np.ndindex(3, 3, 3):
        unit = points[list(index)]
        values = numbers + root @ unit
        likelihood = (
            -61 / 2 * np.sum(np.log(2 * np.pi * np.e * np.mean(misses(values) ** 2, axis=1)))
        )
        prior = -np.sum(np.log(np.pi * natural * (1 + (values / natural) ** 2)))
        logs.append(likelihood + prior + unit @ unit / 2 + np.log(weights[list(index)]).sum())
    integral = logsumexp(logs) + np.log(np.linalg.det(root))
    described = structure_cost(problem, found.candidate) + informed_prior(problem.model).unit_cost(
        0, 3
    )
    assert found.evidence.score() - described == pytest.approx(-integral, abs=0.2)


def test_a_winner_is_in_doubt_if_it_leads_only_while_every_measurement_counts():
    problem, fit = setting(6, 0.01)
    short = law([monomial(0.6, "x", "y"), monomial(-0.6, "y", "z")])
    refits = [refit(problem, SEARCH, Proposal((one,), fit)) for one in (TRUE, short)]
    ranking = rank(problem, refits, 1.0, in_turn)
    assert judge(problem, ranking, None).label == "determined"
    verdict = judge(problem, replace(ranking, variance_inflation=60.0), None)
    assert verdict.label == "ambiguous"
    assert any("The kind of noise is in doubt" in reason for reason in verdict.reasons)


def test_moves_within_a_limit_on_memory_keep_to_the_likeliest_terms(monkeypatch):
    problem, fit = setting(6, 0.01)
    lacking = law([monomial(-0.7, "y"), monomial(1.4, "x", "y")])
    parent = refit(problem, SEARCH, Proposal((lacking,), fit))
    monkeypatch.setattr("hode.core.search.moves._MOST_RESPONSES", 1)
    structures = {move.proposal.structure for move in neighbours(problem, 1.0, parent)}
    assert structure((TRUE,)) in structures
    with_z = {shape for [one] in structures for shape in one if "'z'" in repr(shape)}
    assert all(len(shape) <= 2 and parse("z") in shape for shape in with_z)


def test_singular_and_undefined_candidates_lose():
    problem, fit = setting(6, 0.01)
    true = refit(problem, SEARCH, Proposal((TRUE,), fit))
    collinear = law([*TRUE, monomial(0.1, "x", "y", "z")])  # x*z is 1
    singular = refit(problem, SEARCH, Proposal((collinear,), fit))
    assert singular.evidence.score() > true.evidence.score() + 3
    assert finalise(problem, np.inf, singular).refit.evidence.score() > true.evidence.score() + 3
    undefined = (term([Factor(parse("log(-x)"))]),)
    assert refit(problem, SEARCH, Proposal((undefined,), fit)) is None


def test_the_search_leaves_a_wrong_guess_with_one_compilation():
    problem, fit = setting(6, 0.0)
    refit(problem, SEARCH, Proposal((TRUE,), fit))
    compiled = len(minimise.programs)
    scorer, ranking = searched(problem, fit, law([monomial(1.0, "x"), monomial(-1.0, "z")]))
    assert len(scorer.refits) > 20
    assert len(minimise.programs) == compiled
    winner = ranking.finalists[0].refit
    assert winner.structure == structure((TRUE,))
    assert [t.coefficient for t in winner.candidate[0]] == pytest.approx(
        [-0.7, 1.4, -0.6], rel=1e-6
    )
    assert list(map(to_text, ranking.conserved)) == ["x*z"]
    assert judge(problem, ranking, None).label == "determined"


def test_idle_terms_are_pruned_and_their_loss_is_predicted():
    problem, fit = setting(6, 0.01)
    long = law([*TRUE, monomial(0.01, "x"), monomial(0.01, "z", "z")])
    parent, true = (refit(problem, SEARCH, Proposal((one,), fit)) for one in (long, TRUE))
    trial, change = without_idle_terms(problem, parent, 1.0)
    assert trial.structure == true.structure
    np.testing.assert_allclose(*(numbers_of(one) for one in (trial, true)), rtol=0.01)
    assert change == pytest.approx(true.evidence.score() - parent.evidence.score(), abs=1)
    assert without_idle_terms(problem, true, 1.0) is None


def test_the_best_move_drops_an_idle_term_and_a_cutoff_leaves_out_only_the_hopeless():
    problem, fit = setting(6, 0.01)
    long = law([*TRUE, monomial(0.01, "x")])
    parent, true = (refit(problem, SEARCH, Proposal((one,), fit)) for one in (long, TRUE))
    moves, score = neighbours(problem, 1.0, parent), parent.evidence.score()
    best = min(moves, key=lambda move: move.change)
    assert best.proposal.structure == true.structure
    assert true.evidence.score() - score < best.change < 0  # it underrates Occam's factor
    wanted = [move.proposal.candidate for move in moves if move.essential or move.change < 5]
    assert len(wanted) < len(moves)
    assert [m.proposal.candidate for m in neighbours(problem, 1.0, parent, score + 5)] == wanted


def test_a_candidate_that_cannot_be_solved_stands_for_no_other(monkeypatch):
    problem, fit = setting(6, 0.01)
    better, same = (refit(problem, SEARCH, Proposal((TRUE,), fit)) for _ in range(2))
    worse = refit(problem, SEARCH, Proposal((TRUE[1:],), fit))
    monkeypatch.setattr(
        "hode.core.search.ranking.finalise",
        lambda problem, limit, one: "no" if one is better else finalise(problem, limit, one),
    )
    ranking = rank(problem, [better, same, worse], 1.0, in_turn)
    assert [one.refit.structure for one in ranking.finalists] == [same.structure, worse.structure]


def driven(law_of_s):
    """A response to a hidden signal that rises from 0 to 450, and a start near it."""
    times = np.linspace(0, 15, 101)
    path = integrate(lambda s, r: [90 - 0.2 * s, law_of_s(max(s, 0)) - 0.8 * r], [0, 0], times)
    problem = problem_of(
        "equations: {s: 90 - 0.2*s, r: f - 0.8*r}, unknown: {f: [s]}, initial: {s: 0, r: 0},"
        "observe: [r]",
        times,
        path[1] + 0.005 * np.random.default_rng(0).normal(size=101),
    )
    nodes = np.array([np.interp(problem.mesh.time, times, row) for row in path])
    return problem, start_near(nodes, np.full(1, 0.01))


@pytest.mark.parametrize(
    ("true", "numbers"),
    [
        (lambda s: 5 * s**2.6 / (200**2.6 + s**2.6), [5, 200, 2.6]),
        (lambda s: 5 / (1 + (s / 150) ** 6.5), [5, 150, 6.5]),
        (lambda s: 0.04 * s * np.exp(-2e-5 * s**2), [0.04, -2e-5]),
    ],
)
@pytest.mark.slow
def test_steep_and_bell_shaped_laws_are_found_from_a_polynomial(true, numbers):
    problem, fit = driven(true)
    rates = np.polyval(np.polyfit(fit.nodes[0], true(fit.nodes[0]), 5), fit.nodes[0])
    learned = LearnedRates(
        problem, {0: Reference(fit, rates[None])}, fit.noise, None, 4, 0, in_turn
    )
    scorer = search(TrajectoryScorer(problem, in_turn), NetworkDistiller(learned).proposers, 4)
    assert numbers_of(scorer.ranked()[0]) == pytest.approx(numbers, rel=0.02)


def test_an_idle_constant_is_pruned_and_a_rival_that_frees_one_adds_nothing():
    problem, fit = driven(lambda s: 8e9 / (1.6e9 + s**4))
    texts = "8e9/(1.6e9 + s**4)", "8e9/(1.6e9 + 1e3*s + s**4)", "5/(1 + abs(s/200)**4.1)"
    true, long, free = (refit(problem, SEARCH, Proposal((expand(parse(t)),), fit)) for t in texts)
    [(candidate, rise)] = without_a_constant(problem, long, 1.0)
    assert structure(candidate) == true.structure
    assert rise == pytest.approx(
        true.evidence.neg_log_likelihood - long.evidence.neg_log_likelihood, abs=0.2
    )
    assert Equivalence(problem, true).adds_nothing(free, true, 1.0)
    assert not Equivalence(problem, true).adds_nothing(true, long, 1.0)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("2e4*s/(1e6 + s)", True),
        ("0.02*s**2/(0.01 + s)", True),
        ("0.02*s*exp(1e-6*s)", True),
        ("20*s/(800 + s)", False),  # it bends within reach of the data
    ],
)
def test_a_rival_whose_constant_lies_far_beyond_the_data_is_its_own_limit(text, same):
    problem, fit = driven(lambda s: 0.02 * s)
    line = refit(problem, SEARCH, Proposal((expand(parse("0.02*s")),), fit))
    rival = replace(line, candidate=(expand(parse(text)),))
    assert Equivalence(problem, line).adds_nothing(rival, line, 1.0) == same


def test_a_short_noisy_window_is_ambiguous():
    problem, fit = setting(1, 0.02)
    _, ranking = searched(problem, fit, TRUE)
    assert judge(problem, ranking, None).label == "ambiguous"
    assert 0.5 < ranking.weights.sum() <= 1
    assert list(ranking.weights) == sorted(ranking.weights, reverse=True)


@pytest.mark.slow
def test_a_law_of_unit_coefficients_is_proposed_although_free_ones_would_lose():
    times = np.linspace(0, 2, 41)
    path = solution(times, -1, 1, -1)
    noisy = path[::2] + 0.02 * np.random.default_rng(0).normal(size=(2, 41))
    problem = problem_of(SECTION, times, *noisy)
    nodes = np.array([np.interp(problem.mesh.time, times, row) for row in path])
    fit = start_near(nodes, np.full(2, 0.02))
    _, ranking = searched(problem, fit, law([monomial(-1.2, "y", "z")]))
    assert structure((TRUE,)) in [finalist.refit.structure for finalist in ranking.finalists[:5]]


@pytest.mark.parametrize("section", [SECTION, SECTION.replace("x - x*y", "2*x - 3*x*y")])
def test_unit_costs_are_a_distribution(section):
    ways = [1, 3 * 2, 3 * 4, 8]  # to choose units and their signs among three coefficients
    cost = informed_prior(model_of(section)).unit_cost
    assert sum(count * np.exp(-cost(k, 3)) for k, count in enumerate(ways)) == pytest.approx(1)


def test_known_equations_make_their_own_interactions_and_style_likelier():
    ones, others = (
        informed_prior(model_of(s)) for s in (SECTION, SECTION.replace("x - x*y", "2*x - 3*x*y"))
    )
    assert ones.unit_cost(3, 3) < others.unit_cost(3, 3)
    assert ones.unit_cost(0, 3) > others.unit_cost(0, 3)
    [unknown] = model_of(SECTION).unknowns
    known, new = (ones.shape_cost(unknown, monomial(1, *names).shape) for names in ("xy", "xz"))
    assert 0.5 < new - known < 2
