import re
from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from support import monomial

from hode.core.expression.parse import parse
from hode.core.expression.text import to_text
from hode.core.inference.response import response
from hode.core.laws.canonical import expand
from hode.core.laws.grammar import Grammar
from hode.core.laws.library import build_library
from hode.core.laws.terms import count_numbers
from hode.core.propose import operon
from hode.core.propose.rational import ratios
from hode.core.propose.signed_sums import Costs, best_signed
from hode.core.propose.subsets import SubsetSearch, best_subsets

X, Y = sp.symbols("x y")
POINTS = dict(zip("xy", np.random.default_rng(0).uniform(0.5, 3, (2, 60)), strict=True))


def to_law(expression):
    return expand(parse(str(expression)))


def values(law):
    return sum(term.values(POINTS) for term in law)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([12, 40]))
def test_a_wide_beam_finds_what_brute_force_finds(seed, rows):
    rng = np.random.default_rng(seed)
    columns, target = (
        rng.normal(size=(8, rows)) * 10.0 ** rng.uniform(-3, 3, (8, 1)),
        rng.normal(size=rows),
    )
    costs = rng.uniform(0, 1, 8)

    def score(picks):
        return (
            6 * np.log(np.linalg.lstsq(columns[list(picks)].T, target)[1][0])
            + costs[list(picks)].sum()
        )

    found = best_subsets(columns, target, costs, range(8), SubsetSearch(12, 0, 3, 60, 1))
    for size, subset in zip((1, 2, 3), found, strict=True):
        assert tuple(sorted(subset.columns)) == min(combinations(range(8), size), key=score)
        assert subset.score == pytest.approx(score(subset.columns))
        best = np.linalg.lstsq(columns[list(subset.columns)].T, target)[0]
        np.testing.assert_allclose(subset.coefficients, best, rtol=1e-6)


def test_a_subset_has_no_two_columns_of_one_kind_or_direction():
    columns = np.random.default_rng(0).normal(size=(4, 10))
    columns[3] = 2 * columns[2]
    found = best_subsets(
        columns, columns.sum(axis=0), np.zeros(4), "aabc", SubsetSearch(10, 1e-9, 4, 20, 20)
    )
    assert {tuple(sorted(s.columns)) for s in found if len(s.columns) > 1} <= {
        (0, 2),
        (0, 3),
        (1, 2),
        (1, 3),
    }
    assert max(len(s.columns) for s in found) == 2


def test_the_response_in_blocks_is_that_of_a_filter_that_takes_node_after_node():
    rng, nodes = np.random.default_rng(0), 37
    mesh = SimpleNamespace(length=rng.random(nodes), measured=rng.random((2, nodes)) < 0.7)
    gains = SimpleNamespace(
        transition=0.4 * rng.normal(size=(nodes, 4, 4)),  # with a state for correlated noise
        observation=rng.normal(size=(nodes, 2, 4)),
        gain=0.2 * rng.normal(size=(nodes, 2, 4)),
        variance=1 + rng.random((nodes, 2)),
    )
    entries, terms = rng.normal(size=(2, 3, nodes)), rng.normal(size=(5, nodes))
    for entry, found in zip(entries, response(mesh, gains, entries, terms), strict=True):
        added, mean, rows = np.vstack([entry, np.zeros(nodes)])[:, None] * terms, 0, []
        for k, half in enumerate(mesh.length / 2):
            mean = gains.transition[k] @ (mean + half * added[..., max(k - 1, 0)])
            mean += half * added[..., k]
            for j in np.flatnonzero(mesh.measured[:, k]):
                rows.append(gains.observation[k, j] @ mean / np.sqrt(gains.variance[k, j]))
                mean -= np.outer(gains.gain[k, j], gains.observation[k, j] @ mean)
        np.testing.assert_allclose(found, rows, atol=1e-12)


def test_library_columns_are_the_values_of_their_terms():
    library = build_library(POINTS, 60)
    for term, column in zip(library.terms, library.values, strict=True):
        np.testing.assert_allclose(term.values(POINTS) * np.ones(60), column, rtol=1e-12)


def test_simpler_terms_cost_less():
    costs = [Grammar(3).cost(monomial(1, *names).shape) for names in ("x", "xy", "xyz", "xxyz")]
    assert costs == sorted(costs)


@pytest.mark.parametrize(
    "expression",
    [2.5 * X * (Y - 0.5) + 1, 3 * X / (2 * X + 5), sp.exp(0.3 * X - 1) * Y,
     sp.sin(2.0 * X + 0.4) / Y, (X + 1.5 * Y) ** 2 / (1 + X * Y), 1 / (1 + sp.exp(-2.0 * X)),
     sp.log(2.0 * X), 2 / X**2, 3 * Y / (2 + 5 * X**2.5), X**2.5 / (4 + X**2.5),
     X**1.5 / (4 + X**2.5), 1 / (X**2.5 - 0.1)],
)  # fmt: skip
def test_free_form_expressions_keep_their_value_as_laws(expression):
    np.testing.assert_allclose(
        values(to_law(expression)), sp.lambdify([X, Y], expression)(*POINTS.values())
    )


@pytest.mark.parametrize("least", [0.5, 0.0])
def test_every_library_term_keeps_its_shape_through_algebra(least):
    for term in build_library({n: x - x.min() + least for n, x in POINTS.items()}, 60).terms:
        term = term.with_numbers(iter([0.3, *(1.01 * c for c in term.numbers[1:])]))  # as if fitted
        text = to_text(term.expression())
        if "sign" in text or "max" in text:
            continue  # no free-form source proposes these
        [again] = expand(term.expression())
        np.testing.assert_allclose(again.values(POINTS), term.values(POINTS))
        # A difference comes back with a constant for each part, and x*x**n as one power.
        assert again.shape == term.shape or re.search(r" - \w\)|(\w)\*\((abs)?\(\1/", text)


@pytest.mark.parametrize(
    "text",
    ["x*y/x - 2*(x - y) + x", "(x + 1)**2/(1 + x)", "y/(x*(y + 2))", "sqrt(x)**4",
     "exp(0.3*x)*exp(0.4*x + 0.5)/exp(y)", "exp(2.5*log(x) + y)", "abs(-2*abs(x))**1.5",
     "(3*x)**0.7*x", "sqrt(x*y)*sqrt(x*y)/y", "1/(1/x)", "2/(2*x + 4)**2", "sin(-x)*cos(-y)"],
)  # fmt: skip
def test_like_terms_and_factors_are_collected_as_sympy_collects_them(text):
    symbolic = sp.sympify(text)
    ours, theirs = expand(parse(text)), expand(parse(str(symbolic).replace("Abs", "abs")))
    np.testing.assert_allclose(values(ours), sp.lambdify([X, Y], symbolic)(*POINTS.values()))
    assert [t.shape for t in ours] == [t.shape for t in theirs]


@pytest.mark.parametrize("text", ["x**y", "tan(x)", "x/(y - y)", "x*log(-2)", "max(x, y)"])
def test_what_no_sum_of_terms_can_express_has_no_law(text):
    assert expand(parse(text)) is None


def test_factors_cancel_when_multiplied_out():
    assert to_law((X * Y + 2 * Y) / Y) == (monomial(2.0), monomial(1.0, "x"))


def test_both_sources_spell_simple_terms_alike():
    shapes = {term.shape for term in build_library(POINTS, 60).terms}
    law = to_law(3 * X / (2 * X + 5) + Y * sp.exp(1 - 0.3 * X) + X * Y**2 + 2 / Y)
    assert len(law) == 4
    assert {term.shape for term in law} <= shapes


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_signed_sums_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(5, 12))
    target = columns[0] - columns[3] + rng.normal() * columns[1] + 0.1 * rng.normal(size=12)
    prices = Costs(rng.uniform(1, 2, 5), rng.uniform(1, 3, 5), lambda units, count: 0.7 * units)

    def total(roles):
        held, free = (
            np.array([0 if r == "free" else r for r in roles]),
            [r == "free" for r in roles],
        )
        left = target - held @ columns
        left -= np.linalg.lstsq(columns[free].T, left)[0] @ columns[free]
        cost = prices.columns @ (abs(held) + free) + prices.free @ free + 0.7 * abs(held).sum()
        return 6 * np.log(left @ left) + cost

    every = product([0, 1, -1, "free"], repeat=5)
    allowed = [r for r in every if r.count(0) > 0 and r.count("free") < min(3, 5 - r.count(0))]
    [best] = best_signed(columns, target, prices, np.ones(5, bool), SubsetSearch(12, 0, 4, 0, 1))
    assert best.total == pytest.approx(min(map(total, allowed)))
    left = target - best.subset.coefficients @ columns[list(best.subset.columns)]
    assert best.subset.score == pytest.approx(6 * np.log(left @ left))


def test_a_ratio_of_polynomials_is_found_exactly():
    x = POINTS["x"]
    target = 1.7 * x / (0.4 + x + 0.3 * x**2)
    exact = [law for law in ratios({"x": x}, target) if np.allclose(values(law), target, 1e-8, 0)]
    assert min(map(count_numbers, exact)) == 3


@pytest.mark.skipif(not operon.available(), reason="Operon has no build for this platform")
def test_operon_finds_a_law_outside_the_library_and_repeats():
    target = 4e3 * POINTS["x"] / (0.7 * POINTS["y"] + POINTS["x"])
    laws = operon.evolve(POINTS, target, operon.OPERATOR_SETS[0], 0)
    assert min(np.abs(values(law) / target - 1).max() for law in laws) < 1e-3
    assert laws == operon.evolve(POINTS, target, operon.OPERATOR_SETS[0], 0)


@pytest.mark.skipif(not operon.available(), reason="Operon has no build for this platform")
def test_operon_searches_as_through_its_scikit_learn_interface():
    from pyoperon.sklearn import SymbolicRegressor

    target, operators = np.sin(POINTS["x"]) / POINTS["y"] ** 0.5, operon.OPERATOR_SETS[0]
    table = np.transpose([x / np.mean(x**2) ** 0.5 for x in POINTS.values()])
    size = np.mean(target**2) ** 0.5
    regressor = SymbolicRegressor(
        operators, objectives=["mse", "length"], population_size=200, generations=25,
        optimizer_iterations=5, max_length=15, initialization_max_length=9, max_depth=6,
        random_state=3,
    ).fit(table, target / size)  # fmt: skip
    laws = operon.evolve(POINTS, target, operators, 3)
    ours = [np.mean((values(law) - target) ** 2) / size**2 for law in laws]
    theirs = [entry["mean_squared_error"] for entry in regressor.pareto_front_]
    np.testing.assert_allclose(sorted(ours), sorted(theirs), rtol=1e-3)
