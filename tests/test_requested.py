"""Derived quantities, profile likelihoods, printed digits and long laws."""

import math
from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq, minimize_scalar
from support import integrate, model_of, monomial, problem_of, start_near
from test_uncertainty import concluded, noisy, ranking_of

from hode.core.analysis.requested import with_requested
from hode.core.expression.evaluate import evaluate
from hode.core.expression.parse import parse
from hode.core.expression.text import readable
from hode.core.laws.monomials import left_out, monomials
from hode.core.laws.terms import law, law_values
from hode.core.model.system import Quantity
from hode.core.propose.from_user import _tuned
from hode.core.propose.front import Target
from hode.core.propose.proposal import Proposal
from hode.core.search.search import Proposers, search
from hode.core.search.trajectory_scorer import TrajectoryScorer
from hode.core.tasks import in_turn

TIMES = np.linspace(0, 4, 21)


def requested(section, values, derived=(), profiled=()):
    problem = problem_of(section, TIMES, values)
    quantities = [Quantity(text, parse(text)) for text in derived]
    conclusion = concluded(problem, ranking_of(problem))
    return with_requested(problem, conclusion, quantities, profiled, in_turn).findings


def test_a_profile_interval_is_that_of_the_f_test():
    values = noisy(3 * np.exp(-2 * TIMES), 0.3)
    section = "equations: {x: -k*x}, parameters: {k: {guess: 1, min: 0}}, initial: {x: {guess: 2}}"
    k = requested(f"{section}, observe: x, noise: normal", values, profiled=["k"]).parameters["k"]

    def squares(rate):
        shape = np.exp(-rate * TIMES)
        return np.sum((values - shape * (shape @ values) / (shape @ shape)) ** 2)

    best = minimize_scalar(squares, (1, 3))
    limit = best.fun * (1 + stats.f.ppf(0.95, 1, 19) / 19)
    ends = [brentq(lambda r: squares(r) - limit, best.x, end) for end in (0.1, 20)]
    assert [k.profile.lower, k.profile.upper] == pytest.approx(ends, rel=0.02)
    assert k.profile.upper - k.value > 1.2 * (k.value - k.profile.lower)


def test_a_product_is_identifiable_where_its_factors_are_not():
    values = noisy(2 * np.exp(-TIMES), 0.01)
    section = "equations: {x: -a*b*x}, parameters: {a: {guess: 0.3}, b: {guess: 0.8}}"
    found = requested(f"{section}, initial: {{x: 2}}, observe: x", values, ["a*b", "a/b"], ["a"])
    product, slope = found.derived["a*b"], 2 * TIMES * np.exp(-TIMES)
    assert product.lower < 1 < product.upper
    assert product.stderr == pytest.approx(found.noise["x"] / np.linalg.norm(slope), rel=0.1)
    assert found.derived["a/b"].stderr == np.inf
    assert np.isnan(found.parameters["a"].profile.upper)


def test_the_printed_digits_reproduce_a_fit_whose_terms_cancel():
    values = noisy(987.654321 + np.exp(-1.234567 * TIMES), 1e-4)
    problem = problem_of(
        "equations: {x: f}, unknown: {f: x}, initial: {x: 988.654321}, observe: x", TIMES, values
    )
    findings = concluded(
        problem, ranking_of(problem, ((monomial(1200), monomial(-1.2, "x")),))
    ).findings

    def rmse(digits):
        tree = parse(readable(findings.rates["x"], digits))
        return np.std(
            integrate(lambda x: [evaluate(tree, {"x": x})], [988.654321], TIMES)[0] - values
        )

    assert rmse(findings.digits) < 1.05 * findings.scores.train_rmse < rmse(5) / 2


@pytest.mark.slow
def test_a_law_that_outgrows_the_tape_is_still_fitted():
    powers = [n for k in (1, 2, 3, 4) for n in combinations_with_replacement("xy", k)]
    sizes = np.random.default_rng(0).choice([-1, 1], len(powers)) * 0.1
    true = law(monomial(c - (n == ("x",)), *n) for c, n in zip(sizes, powers, strict=True))
    times = np.linspace(0, 12, 200)
    path = integrate(lambda x, y: [y, sum(t.values({"x": x, "y": y}) for t in true)], [1, 0], times)
    section = (
        "equations: {x: y, y: f}, unknown: {f: [x, y]}, initial: {x: 1, y: 0}, observe: [x, y]"
    )
    problem = problem_of(section, times, *path)
    nodes = np.array([np.interp(problem.mesh.time, times, row) for row in path])
    fit, scorer = start_near(nodes, [1e-3, 1e-3]), TrajectoryScorer(problem, in_turn)
    scorer.offer("", [Proposal((one,), fit) for one in (true[:10], true)])
    assert scorer.rank().too_long == 1
    scorer = search(scorer, Proposers([]), 8)
    assert len(scorer.leader.candidate[0]) == 14
    assert np.all(scorer.leader.fit.noise < 1e-5)


def test_the_library_has_every_monomial_or_says_which_it_lacks():
    assert len(monomials("abcdef", 4)) == math.comb(6 + 3, 4)
    for count, lacking in [(6, False), (20, True)]:
        states = [f"x{k}" for k in range(count)]
        section = f"equations: {dict.fromkeys(states, 'f')}, initial: {dict.fromkeys(states, 1)}"
        [unknown] = model_of(f"{section}, unknown: {{f: {states}}}, observe: x0").unknowns
        assert bool(left_out(unknown)) == lacking
        assert (len(monomials(states, 4)) < math.comb(count + 3, 4)) == lacking


@pytest.mark.parametrize(
    ("typed", "true", "terms", "fitted"),
    [
        ("r*x*(1 - x/K)", "2*x*(1 - x/5)", 2, 2),
        ("v*x/(K + x)", "3*x/(0.7 + x)", 1, 2),
        ("x - a*x*y", "x - 0.3*x*y", 2, 1),
        ("a*x**n", "0.2*x**0.6", 1, 2),
        ("k*x/(20 + x)", "4*x/(20 + x)", 1, 1),
        ("b*x*y/(x + y)", "1.7*x*y/(x + y)", 1, 1),
        ("r*x*(1 - x/K)/(1 + y/H)", "0.7*x*(1 - x/3)/(1 + y/0.4)", 1, 3),
        ("(a*x + b*y)/(2 + x)", "(3*x - 5*y)/(2 + x)", 1, 2),
        ("x**n/(K**n + x**n) - 0.1*y", "x**2.5/(1.2**2.5 + x**2.5) - 0.1*y", 1, 2),
        ("0.3*x", "0.3*x", 1, 0),
    ],
)
def test_a_candidate_has_exactly_the_constants_that_were_typed(typed, true, terms, fitted):
    points = dict(zip("xy", np.random.default_rng(0).uniform(0, 4, (2, 60)), strict=True))
    points["x"][0] = 0
    values = evaluate(parse(true), points)
    found = _tuned(Target(points, values), parse(typed))
    assert (len(found), sum(len(t.numbers) - t.unit for t in found)) == (terms, fitted)
    np.testing.assert_allclose(law_values(found, points, 60), values, atol=1e-6)
