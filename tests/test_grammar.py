"""The grammar's prior, its edits, and the search through them for one law."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import discovery_of, model_of, monomial

from hode.core.errors import InputError
from hode.core.expression.evaluate import evaluate
from hode.core.expression.parse import parse
from hode.core.expression.text import to_text
from hode.core.laws.canonical import expand
from hode.core.laws.constraints import has_pole
from hode.core.laws.edits import brackets, stems, widened
from hode.core.laws.grammar import MEAN_TERMS, Grammar
from hode.core.laws.library import Productions, build_library
from hode.core.laws.monomials import monomials
from hode.core.laws.terms import arguments_of, count_numbers, expression, law_values
from hode.core.model.system import Vocabulary
from hode.core.propose.edit_screening import EditScreening
from hode.core.propose.law_search import searched
from hode.core.propose.regression import Regression, tune
from hode.core.propose.sparse_laws import tuned_laws

COUNT = 120
TIMES = np.linspace(0, 9, COUNT)
PATH = {"x": 1.6 + 1.4 * np.sin(TIMES), "y": 1.3 + 1.1 * np.cos(1.7 * TIMES)}
ELSEWHERE = dict(zip("xy", np.random.default_rng(0).uniform(0.1, 4, (2, COUNT)), strict=True))
LIBRARY = build_library(PATH, COUNT)


def shape(text):
    [term] = expand(parse(text))
    return term.shape


def regression_on(text, vocabulary=None):
    values, rows = evaluate(parse(text), PATH), sparse.eye_array(COUNT, format="csr")
    return Regression(PATH, values, rows, 60.0, 1e-7, vocabulary or Vocabulary())


def best_law(regression):
    return searched(regression, tuned_laws(regression))[0]


@pytest.mark.parametrize("arguments", [1, 2, 5])
def test_the_prior_expects_no_more_terms_than_it_says(arguments):
    points = {f"x{k}": np.random.default_rng(k).uniform(0.1, 3, 40) for k in range(arguments)}
    library = build_library(points, 40)
    expected = sum(
        math.exp(-cost) for cost in dict(zip(library.shapes, library.costs, strict=True)).values()
    )
    assert 0.7 * MEAN_TERMS < expected <= MEAN_TERMS


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_a_degree_is_as_likely_with_many_arguments_as_with_one(degree):
    def chance(names):
        shapes = (monomial(1, *one).shape for one in monomials(names, degree))
        return sum(math.exp(-Grammar(len(names)).cost(one)) for one in shapes)

    assert chance("abcde") == pytest.approx(chance("a"))


def test_a_product_of_motifs_costs_what_its_factors_do():
    texts = "2", "x/(2 + x)", "1/(3 + y)", "x/(2 + x)/(3 + y)"
    nothing, first, second, both = (Grammar(2).cost(shape(text)) for text in texts)
    assert both - nothing == pytest.approx(first - nothing + second - nothing)


def test_a_motif_is_likelier_than_a_free_form_of_its_size():
    familiar, free = "x/(2 + 3*x + x**2)", "x/(2 + 3*y + x**2)"
    assert Grammar(2).cost(shape(familiar)) < Grammar(2).cost(shape(free)) - 2


def test_the_time_is_offered_by_default_and_is_dear_except_in_waves():
    vocabulary = discovery_of("variables: [x]").vocabulary
    library = build_library({"x": PATH["x"], "t": TIMES}, COUNT, vocabulary)
    cost = dict(zip(library.shapes, library.costs, strict=True))
    assert cost[shape("exp(-0.3*t)")] > cost[shape("exp(-0.3*x)")] + 4
    assert cost[shape("sin(2*t)")] < cost[shape("sin(2*x)")]


def test_listed_families_keep_the_time_to_waves():
    vocabulary = discovery_of("variables: [x], tokens: [polynomial, trigonometric]").vocabulary
    terms = build_library({"x": PATH["x"], "t": TIMES}, COUNT, vocabulary).terms
    timed = [form for one in terms for form in one.shape if "t" in arguments_of((form,))]
    assert {form.op for form in timed} == {"sin", "cos"}


def test_a_crowded_library_keeps_quadratic_terms_and_those_in_familiar_arguments():
    points = {f"x{k}": np.random.default_rng(k).uniform(0.1, 3, 40) for k in range(12)}
    shapes = Productions(points, 40, Vocabulary()).library(600, ["x3", "x7"]).shapes
    assert len(shapes) <= 600
    assert {shape("x1*x9"), shape("x3*x7/(2 + x7)")} <= set(shapes)
    assert shape("x1*x9/(2 + x9)") not in shapes


@given(st.sampled_from(LIBRARY.terms), st.floats(0.1, 9), st.floats(-9, -0.1))
def test_a_bracket_has_the_value_of_its_two_terms(term, first, second):
    times_x = expand(parse("x"))[0].factors + term.factors
    law = term._replace(coefficient=first), term._replace(coefficient=second, factors=times_x)
    [(places, merged)] = brackets(law)
    assert places == (0, 1)
    np.testing.assert_allclose(merged.values(PATH), law_values(law, PATH, COUNT), 1e-9, 1e-9)


@settings(max_examples=60)
@given(st.sampled_from(LIBRARY.terms))
def test_edits_of_a_term_take_factors_away_or_add_one_constant(term):
    assert all(set(stem) <= set(term.factors) for stem in stems(term))
    assert all(len(one.numbers) == len(term.numbers) + 1 for one in widened(term, ["x", "y"], PATH))


def test_a_denominator_is_widened_into_familiar_motifs():
    [term] = expand(parse("x/(2 + x)"))
    shapes = {one.shape for one in widened(term, ["x", "y"], PATH)}
    assert shapes == {shape("x/(2 + 3*x + y)"), shape("x/(2 + 3*x + x**2)")}


def test_edits_without_constants_are_predicted_as_least_squares_fits_them():
    regression = regression_on("x - 0.4*x*y + 0.2*exp(-y)*sin(3*x)")
    screening = EditScreening(regression, Productions(PATH, COUNT, Vocabulary()))
    edits = screening.edits(tune(regression, expand(parse("x + y + x**2"))), 0.0, 3)
    linear = [edit for edit in edits if count_numbers(edit.law) == len(edit.law)]
    assert len(linear) > 8
    for law, squares in linear:
        columns = np.transpose([law_values((term,), PATH, COUNT) for term in law])
        assert squares == pytest.approx(np.linalg.lstsq(columns, regression.values)[1][0], 1e-6)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [("3.2*x*y/((1.5 + x)*(4 + y)) - 0.06*x", 4), ("3.4*exp(-2.6*x) - 3.4*exp(-1.3*x)", 4),
     ("0.9*x*y**2/(y + 0.7*x) - 0.6*y", 3), ("2*x*(1 - x/5)/(1 + (y/0.8)**3.3)", 4),
     ("1 - 3*x/(0.5 + x)*exp(-0.6*y)", 4), ("1.5 - 0.9*max(x - 1.2, 0)", 3),
     ("1.2*x*y/(1 + 0.5*x + 0.8*y)", 3)],
)  # fmt: skip
def test_a_law_beyond_the_library_is_found_and_holds_off_the_trajectory(text, numbers):
    found = best_law(regression_on(text))
    assert count_numbers(found) == numbers
    true = evaluate(parse(text), ELSEWHERE)
    np.testing.assert_allclose(law_values(found, ELSEWHERE, COUNT), true, 1e-5, 1e-5)


def test_a_threshold_is_tuned_between_the_points():
    regression = regression_on("0.5*y + 2*(x > 1.9)")
    found = tune(regression, expand(parse("y")) + tuple(
        term for term in LIBRARY.terms if "(1 + sign(x - 1.7" in to_text(term.expression())
    )[:1])  # fmt: skip
    assert found[1].numbers[1] == pytest.approx(1.9, abs=np.abs(np.diff(PATH["x"])).max() / 2)


def test_no_tuned_law_has_a_pole_along_the_trajectory():
    [inside], [outside] = (expand(parse(text)) for text in ("1/(x - 1.5)", "1/(x - 4)"))
    assert (has_pole(inside, PATH), has_pole(outside, PATH)) == (True, False)
    assert tune(regression_on("1/(x - 1.5)"), (inside,)) is None


def test_a_token_with_free_constants_is_fitted_without_its_idle_scale():
    token = "a*tanh(k*(x - y/c))"
    unknown = f"f: {{of: [x, y], tokens: [polynomial, '{token}']}}"
    section = f"equations: {{x: f, y: -y}}, unknown: {{{unknown}}}, initial: {{x: 1, y: 1}}"
    [unknown] = model_of(f"{section}, observe: x").unknowns
    text = "2*y*tanh(1.7*(x - y/0.6)) - 0.3*x"
    found = best_law(regression_on(text, unknown.vocabulary))
    assert count_numbers(found) == 4
    np.testing.assert_allclose(
        evaluate(expression(found), ELSEWHERE), evaluate(parse(text), ELSEWHERE), 1e-5
    )


@pytest.mark.parametrize(
    ("section", "method", "cause"),
    [("tokens: ['a*exp(z)']", "default", "holds no variable, only free constants"),
     ("tokens: ['x/(K + x)']", "paper", "free constants need the default method"),
     ("never: {z: negative}", "default", "never.z: 'z' is not a variable"),
     ("zero_when: {x: [z]}", "default", "'z' is not among the unknown's arguments"),
     ("zero_when: [x]", "paper", "this is for ODEs under the default method"),
     ("interpolation: {x: held}", "default", "'x' is not an external variable")],
)  # fmt: skip
def test_a_rule_that_cannot_hold_is_refused_by_name(section, method, cause):
    with pytest.raises(InputError, match=cause):
        discovery_of(f"variables: [x], {section}", method=method)
