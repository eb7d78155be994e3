import jax
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from support import integrate, model_of, points_at

from hode.core.expression.evaluate import evaluate
from hode.core.expression.parse import parse
from hode.core.expression.tree import (
    BINARY_FUNCTIONS,
    COMPARISONS,
    UNARY_FUNCTIONS,
    Call,
    Name,
    Number,
    chain,
    substitute,
    walk,
    weight_name,
)
from hode.core.model.equations import Conditions
from hode.core.model.parameters import Parameters
from hode.core.solvers.adaptive import SolverSettings, solve
from hode.core.solvers.assembler import Assembler
from hode.core.solvers.fixed_step import MeshIntervals, advance
from hode.core.solvers.hybrid import vector_field
from hode.core.solvers.network import Architecture, Network, groups_of
from hode.core.solvers.tape import TooLarge, assemble, weight_capacity

MODEL = model_of(
    "equations: {x: a*y + g*x, y: f + cos(t)}, unknown: {f: [x, y], g: [y]},"
    "parameters: {a: {guess: 1}}, initial: {x: 1, y: 0}, observe: [x]"
)
WEIGHTS = {name: Name(weight_name(i)) for i, name in enumerate("pq")}
compiled_advance = jax.jit(advance, static_argnums=0)


def cross(implicit, law, numbers, t, length, start, steps):
    at = Conditions(np.full(1, t), np.zeros((0, 1)), np.zeros((0, 1)))
    intervals = MeshIntervals(at, np.full(1, length), np.zeros((4, 0, 1)), np.ones(2))
    field = vector_field(MODEL, law, linearised=True).with_numbers(numbers)
    return compiled_advance(implicit, field, intervals, start, steps)


def program(*laws):
    return assemble([substitute(parse(law), WEIGHTS) for law in laws], ["x", "y"])


def padded(*numbers):
    return np.pad(np.array(numbers, float), (0, 1 + weight_capacity(2) - len(numbers)))


def parameters(*numbers):
    return Parameters(*np.split(padded(*numbers), [1]))


@pytest.mark.parametrize("implicit", [False, True])
def test_fixed_steps_converge_at_fifth_order(implicit):
    law, start = program("p*sin(x) - cos(0*x)*y", "q"), np.array([[1.0], [0.5]])
    exact = integrate(
        lambda x, y, t: [0.8 * y - 0.1 * x, -2 * np.sin(x) - y + np.cos(t), 1], [1, 0.5, 0], [0, 2]
    )[:2, -1:]
    errors = [
        np.abs(cross(implicit, law, padded(0.8, -2, -0.1), 0.0, 2.0, start, n).end - exact).max()
        for n in (4, 64)
    ]
    assert 4.7 < np.log2(errors[0] / errors[1]) / 4 < 6.3
    assert errors[1] < 1e-8


@pytest.mark.parametrize(
    ("kind", "implicit"),
    [("program", False), ("network", False), ("program", True), ("network", True)],
)
def test_step_derivatives_match_finite_differences(kind, implicit):
    rng = np.random.default_rng(0)
    if kind == "program":
        law, numbers = program("p*x*y - x**3", "exp(q*y)"), padded(0.8, -2, 0.3)
    else:
        law = Network.of(
            MODEL,
            Architecture((4, 3)),
            np.array([0.1, 0.2]),
            np.array([1.0, 2]),
            np.ones(2),
        )
        numbers = rng.normal(size=1 + len(law.random_weights(rng)))

    def flow(start, numbers):
        return cross(implicit, law, numbers, 1.0, 0.4, start[:, None], 3)

    start = np.array([0.7, -0.4])
    by_start = approx_fprime(start, lambda x: np.array(flow(x, numbers).end[:, 0]))
    by_numbers = approx_fprime(numbers, lambda v: np.array(flow(start, v).end[:, 0]))
    np.testing.assert_allclose(flow(start, numbers).by_start[..., 0], by_start, atol=1e-6)
    by_parameters = flow(start, numbers).by_parameters[:, : len(numbers), 0]
    np.testing.assert_allclose(by_parameters, by_numbers, atol=1e-6)


def test_unknowns_with_the_same_arguments_share_a_network():
    model = model_of(
        "equations: {x: f + g, y: h}, unknown: {f: [x, y], g: [y], h: [y, x]},"
        "initial: {x: 1, y: 0}, observe: [x]"
    )
    assert groups_of(model) == (((0, 1), (0, 2)), ((1,), (1,)))


def trees(binary, unary):
    exponents = st.sampled_from([*map(Number, (3.0, -2.0, 0.0, 1.5)), WEIGHTS["p"]])
    return st.recursive(
        st.sampled_from([Name("x"), Name("y"), *WEIGHTS.values(), Number(1.5)]),
        lambda inner: st.one_of(
            st.builds(Call, st.sampled_from(binary), st.tuples(inner, inner)),
            st.builds(Call, st.sampled_from(unary), st.tuples(inner)),
            st.builds(Call, st.just("**"), st.tuples(inner, exponents)),
        ),
        max_leaves=6,
    )


POINT, LEAVES = np.array([0.8, 2.3, 0.6, 1.7]), ["#0", "#1", "x", "y"]


def direct(values, tree):
    return evaluate(tree, dict(zip(LEAVES, values, strict=True)))


def value_and_slopes(tree, point=POINT):
    assembler = Assembler(2, 2)
    places = [*assembler.numbers, *assembler.inputs]
    output = assembler.value(tree, dict(zip(LEAVES, places, strict=True)))
    written = assembler.program(assembler.linearised([output], places))
    return np.ravel(written.with_numbers(point[:2]).run(point[2:, None]))


@given(trees([*"+-*/", *BINARY_FUNCTIONS], ["neg", *UNARY_FUNCTIONS]))
def test_programs_compute_their_expression_and_its_slopes(tree):
    assume(all(1e-2 < abs(direct(POINT, node)) < 30 for node in walk(tree)))
    value, *slopes = value_and_slopes(tree)
    assert value == pytest.approx(float(direct(POINT, tree)))
    nudges = 1e-7 * np.eye(4)
    central = [(direct(POINT + h, tree) - direct(POINT - h, tree)) / 2e-7 for h in nudges]
    np.testing.assert_allclose(slopes, central, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("law", ["sqrt(x)", "x**p", "q*x**1.5"])
@pytest.mark.parametrize("x", [0.0, -0.3])
def test_roots_and_their_slopes_are_zero_where_a_tank_is_empty(law, x):
    found = value_and_slopes(substitute(parse(law), WEIGHTS), np.array([0.8, 2.3, x, 1.0]))
    assert found.tolist() == [0] * 5


@given(trees([*"+-*/", *COMPARISONS], ["neg", "sin", "cos", "exp", "log", "tanh", "sign"]))
def test_a_tape_keeps_its_expression(tree):
    assume(all(1e-2 < abs(direct(POINT, node)) < 30 for node in walk(tree)))
    values = assemble([tree, Name("x")], ["x", "y"]).values(POINT[:2], POINT[2:, None])
    assert values[:, 0].tolist() == pytest.approx([float(direct(POINT, tree)), 0.6])


def test_a_program_that_does_not_fit_is_refused():
    with pytest.raises(TooLarge):
        assemble([chain("+", map(Name, map(weight_name, range(40))))], [])


@pytest.mark.parametrize("implicit", [False, True])
def test_adaptive_solves_agree_with_scipy_across_chunks(implicit):
    times, solver = np.linspace(0, 30, 1500), SolverSettings(np.ones(2), implicit)
    path = solve(
        MODEL, program("p*sin(x)", "q"), parameters(0.8, -2, -0.1), points_at(times), solver
    )
    exact = integrate(
        lambda x, y, t: [0.8 * y - 0.1 * x, -2 * np.sin(x) + np.cos(t), 1], [1, 0, 0], times
    )
    assert path.failure is None
    np.testing.assert_allclose(path.states, exact[:2], atol=1e-6)
    np.testing.assert_allclose(path.unknowns[0], -2 * np.sin(exact[0]), atol=1e-6)


def test_one_interval_may_take_thousands_of_steps():
    times = np.linspace(200, 400, 5)
    law, points = program("p*x", "0"), points_at(times)
    path = solve(MODEL, law, parameters(1, -4), points, SolverSettings(np.ones(2)))
    exact = np.cos(times) / 3 + 2 / 3 * np.cos(2 * times)  # of x'' = -4 x + cos(t)
    np.testing.assert_allclose(path.states[0], exact, atol=1e-6)


def test_a_first_step_that_overflows_is_shortened():
    law, times = program("p*x - x**3 - y", "0"), np.array([0, 300.0])
    ends = (
        solve(MODEL, law, parameters(1, -4), points_at(one), SolverSettings(np.ones(2)))
        for one in (times, np.linspace(*times, 3000))
    )
    np.testing.assert_allclose(*(path.states[:, -1] for path in ends), atol=1e-4)


@pytest.mark.parametrize(
    ("g", "where", "why"),
    [("x", "t = 1:", "x grows without bound"), ("log(x - 2)", "t = 0:", "undefined")],
)
def test_a_failed_solve_says_where_and_why(g, where, why):
    path = solve(
        MODEL, program("0", g), parameters(0), points_at([0.5, 2]), SolverSettings(np.ones(2))
    )
    assert where in path.failure
    assert why in path.failure
    assert np.isnan(path.states[:, 1]).all()
    if g == "x":  # x' = x^2 from 1
        assert path.states[0, 0] == pytest.approx(2)
