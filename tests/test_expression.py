import gc
import math
import weakref
from contextlib import suppress

import numpy as np
import pytest
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st

from hode.core.expression.evaluate import evaluate
from hode.core.expression.latex import to_latex
from hode.core.expression.parse import ExpressionError, parse, read_back
from hode.core.expression.symbolic import to_sympy
from hode.core.expression.text import to_text
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import (
    COMPARISONS,
    DELAY,
    Call,
    Name,
    Number,
    call,
    delayed_name,
    delays_in,
    names,
    walk,
)
from hode.core.findings.systems import EquationSystem

VALUES = {"x": 0.7, "y": -1.3, "z": 2.1}
trees = st.recursive(
    st.sampled_from([*map(Name, VALUES), *map(Number, [-2.5, -1.0, 0.0, 1.0, 1e-5, 3.0])]),
    lambda inner: st.one_of(
        st.builds(Call, st.sampled_from([*"+-*/", "min", *COMPARISONS]), st.tuples(inner, inner)),
        st.builds(Call, st.sampled_from(["neg", "sin", "abs"]), st.tuples(inner)),
        st.builds(
            Call, st.just("**"), st.tuples(inner, st.sampled_from([Number(2.0), Number(-1.0)]))
        ),
    ),
    max_leaves=10,
)


def well_defined(tree):
    return all(abs(evaluate(node, VALUES)) < 1e6 for node in walk(tree))


@given(trees)
def test_printed_text_means_the_same_to_hode_and_to_python(tree):
    assume(well_defined(tree))
    text, value = to_text(tree), evaluate(tree, VALUES)
    assert evaluate(parse(text), VALUES) == pytest.approx(value, abs=1e-8)
    assert eval(text, {"sin": math.sin}, dict(VALUES)) == pytest.approx(value, abs=1e-8)


@given(trees, st.sampled_from(COMPARISONS), st.sampled_from([0.7, -1.3, 0.0]))
def test_stored_equations_are_plain_arithmetic_and_come_back(factor, op, threshold):
    delay = call(DELAY, Name("u"), 2.5)
    rate = call("+", call("*", call(op, Name("x"), threshold), delay), factor)
    values = VALUES | {"u_delayed": 4.0, delayed_name(delay): 4.0}
    assume(np.isfinite(wanted := evaluate(rate, values)))
    stored = EquationSystem(rates={"x": rate}).to_dict()
    assert stored["delayed"] == {"u_delayed": "u(t - 2.5)"}
    assert not {"<", ">"} & set(stored["equations"]["x"])
    assert evaluate(parse(stored["equations"]["x"]), values) == pytest.approx(wanted)
    again = EquationSystem.from_dict(stored).rates["x"]
    assert (delays_in([again]), evaluate(again, values)) == ([delay], pytest.approx(wanted))


@given(trees)
def test_tidying_keeps_the_value(tree):
    assume(well_defined(tree))
    assert evaluate(tidy(tree), VALUES) == pytest.approx(evaluate(tree, VALUES), abs=1e-8)


@given(st.text("xy1.e+-*/^(), α_sinmax'[]=<>", max_size=14) | st.text(max_size=8))
def test_any_text_is_refused_or_survives_printing(text):
    with suppress(ExpressionError):
        tree = parse(text)
        assert names(parse(to_text(tree))) == names(tree)


@given(trees, trees)
def test_a_delayed_input_survives_printing_and_storing(lag, factor):
    assume(well_defined(lag) and well_defined(factor))
    tree = call("*", factor, call(DELAY, Name("u"), lag))
    [delay] = delays_in([read_back(to_text(tree))])
    assert delay.args[0] == Name("u")
    assert evaluate(delay.args[1], VALUES) == pytest.approx(evaluate(lag, VALUES), abs=1e-8)


@pytest.mark.parametrize(
    ("text", "printed"),
    [("u(t - a - 2)", "u(t - (a + 2))"), ("u(-a + t)", "u(t - a)"), ("u(t)", "u"),
     ("1 < x <= 2", "(1 < x)*(x <= 2)"), ("-(x > 0)**2", "-(x > 0)**2")],
)  # fmt: skip
def test_spellings_of_delays_and_comparisons(text, printed):
    assert to_text(parse(text, ["u"])) == printed


def test_delays_and_comparisons_in_sympy_and_latex():
    tree, (t, a) = parse("2*u(t - a)*(t >= 8)", ["u"]), sympy.symbols("t a")
    assert [to_sympy(tree).subs(t, x) for x in (7, 8)] == [0, 2 * sympy.Function("u")(8 - a)]
    assert to_latex(tree, 3) == r"2\,u\left(t - a\right)\,\left[t \geq 8\right]"


@pytest.mark.parametrize(
    ("text", "value"),
    [("2^3^2", 512), ("-2^2", -4), ("2*3^2", 18), ("8/4/2", 1), ("010", 10), ("1e-2", 0.01),
     ("max(1, 3, 2)", 3), ("sqrt(-4)", 0), ("0**0.5", 0), ("1 − 3", -2), ("2**-1", 0.5),
     ("1 + 1 > 1.5", 1), ("2*(1 < 1)", 0), ("1 ≤ 1", 1), ("3 > 2 > 1", 1), ("(3 > 2) > 1", 0)],
)  # fmt: skip
def test_arithmetic(text, value):
    assert evaluate(parse(text), {}) == value


def test_every_name_is_the_users():
    declared = ["S", "I", "E", "N", "e", "beta", "lambda", "NO", "α", "µ", "μ", "exp", "None"]
    tree = parse("exp(0)*" + "*".join(declared))
    assert names(tree) == declared
    assert evaluate(tree, dict.fromkeys(declared, 2.0)) == 2 ** len(declared)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("2x", r"2\*x"), ("x +", "missing"), ("(x", "brackets"), ("sine(x)", "Did you mean 'sin'"),
     ("ln(x)", "'log'"), ("1,5*x", "decimals"), ("x.real", "no meaning"), ("sin(x, y)", "one arg"),
     ("__import__('os')", "no meaning"), ("(x)(y)", "operator is missing"), ("1e999", "too large"),
     ("", "empty"), ("(" * 300 + "x" + ")" * 300, "nested"), ("x" + "+x" * 4000, "nested"),
     ("x == 1", "compare with"), ("x => 1", "compare with"), ("x > 0 and t < 1", "multiply"),
     ("(x > 0) & (t < 1)", "multiply"), ("x >", "missing"),
     ("0 < (0 < x < 1) < 2", "middle of a chain"), ("x" + "<x" * 4000, "nested")],
)  # fmt: skip
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(ExpressionError, match=cause):
        parse(text)


@pytest.mark.parametrize(
    ("text", "tidied"),
    [("1*x - 1*x*y", "x - x*y"), ("-(a - 2*b)", "-a + 2*b"), ("2*x*(8/4)", "4*x"),
     ("3*(y - x) + 0*z", "3*(y - x)"), ("x + -2*y", "x - 2*y"), ("x*(1/(2 + x))", "x/(2 + x)")],
)  # fmt: skip
def test_tidy_text(text, tidied):
    assert to_text(tidy(parse(text))) == tidied


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_keep_full_precision(value):
    assert evaluate(parse(to_text(Number(np.float64(value)))), {}) == value


def test_evaluating_keeps_no_array_alive():
    array = np.ones(3)
    watched = weakref.ref(array)
    gc.disable()
    try:
        evaluate(parse("2*x + 1"), {"x": array})
        del array
        assert watched() is None
    finally:
        gc.enable()
