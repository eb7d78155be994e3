"""`method: paper`: its training, its choice from a front, and its verdict."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import integrate, problem_of, start_near

from hode.core.analysis.member_regression import tabulate
from hode.core.expression.parse import parse
from hode.core.expression.text import to_text
from hode.core.expression.tree import Number
from hode.core.methods.method import LearnedRates
from hode.core.papers.adam_lbfgs import Recipe, train_by_recipe
from hode.core.papers.grigorian import MeanDistiller
from hode.core.propose import native
from hode.core.propose.front import FrontEntry, Target, highest_scoring, pareto, scores
from hode.core.propose.reference import Reference
from hode.core.search.search import search
from hode.core.search.trajectory_scorer import TrajectoryScorer
from hode.core.solvers.network import Architecture
from hode.core.tasks import in_turn

pytestmark = pytest.mark.xdist_group("recipe")

TIMES = np.linspace(0, 2, 21)
PATH = integrate(lambda x, v: [v, -2 * x - 0.3 * v], [1, 0], TIMES)
RECIPE = Recipe(Architecture((3, 2), "gelu", normalised=False), 1e-9, 0.01, 3, 300, 10)


def plain_loss(theta):
    """The network and the loss as the paper writes them, solved by SciPy."""

    def field(x, v):
        signal, used = np.array([x, v]), 1
        for rows in (3, 2, 1):
            matrix = theta[used : used + rows * (len(signal) + 1)].reshape(rows, -1)
            used, signal = used + matrix.size, matrix @ [*signal, 1]
            if rows > 1:
                inner = math.sqrt(2 / math.pi) * (signal + 0.044715 * signal**3)
                signal = 0.5 * signal * (1 + np.tanh(inner))
        return [v, signal[0]]

    return np.mean((integrate(field, [1, theta[0]], TIMES)[0] - PATH[0])[1:] ** 2)


@pytest.fixture(scope="module")
def member():
    section = (
        "equations: {x: v, v: f}, unknown: {f: [x, v]}, observe: x,"
        "initial: {x: 1, v: {guess: 0.3, min: 0.01}}"
    )
    return train_by_recipe(problem_of(section, TIMES, np.r_[np.nan, PATH[0, 1:]]), RECIPE, 0, 0)


@pytest.mark.slow
def test_the_first_steps_are_adam_on_the_plain_mean_squared_error(member):
    theta, first, second = member.start.flat, 0, 0
    for step in range(1, 4):
        assert member.losses[step - 1] == pytest.approx(plain_loss(theta), rel=1e-5)
        nudges = 1e-5 * np.eye(len(theta))
        slope = np.array([plain_loss(theta + h) - plain_loss(theta - h) for h in nudges]) / 2e-5
        first, second = 0.9 * first + 0.1 * slope, 0.999 * second + 0.001 * slope**2
        size = np.sqrt(second / (1 - 0.999**step)) + 1e-8
        theta = theta - 0.01 * first / (1 - 0.9**step) / size


@pytest.mark.slow
def test_lbfgs_then_descends_and_keeps_the_bounds(member):
    assert np.all(np.diff(member.losses[3:]) <= 0)
    assert member.losses[-1] < 1e-4 * member.losses[3]
    assert member.checked.rmse**2 == pytest.approx(plain_loss(member.fit.parameters.flat), rel=1e-3)
    assert member.fit.parameters.flat[0] >= 0.01


def test_the_score_is_the_fall_in_log_loss_for_each_node():
    front = [
        FrontEntry(c, loss, Number(c)) for c, loss in [(1, 8.0), (3, 2.0), (4, 0.5), (9, 0.01)]
    ]
    assert scores(front) == pytest.approx([0, math.log(2), math.log(4), math.log(50) / 5])
    assert highest_scoring(front) == Number(4)


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9)), min_size=1))
def test_a_front_holds_exactly_the_rows_that_nothing_dominates(pairs):
    front = pareto(FrontEntry(*pair, Number(0.0)) for pair in pairs)
    best = {p for p in pairs if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in pairs)}
    assert [row[:2] for row in front] == sorted(best)


def test_the_native_engine_gives_a_front_too():
    x, v = np.random.default_rng(0).uniform(-1, 2, (2, 40))
    target = Target({"x": x, "v": v}, 3 * x * v - v + 1e-3 * np.sin(40 * x))
    [front] = native.fronts(in_turn, "", [target], 0)
    terms = {to_text(row.term): row.mean for row in tabulate([highest_scoring(front)], "xv").terms}
    assert terms == {"v": -1, "x*v": pytest.approx(3, rel=1e-3)}
    assert front[0].loss == pytest.approx(target.values.var())


def test_terms_are_counted_across_members_with_absent_ones_as_zero():
    texts = ["x*(35 - z) - y", "(33 - z)*x", "x*34 - y - z*x + 0.3*exp(2*x)", "2*x**2.5"]
    table = tabulate(list(map(parse, texts)), "xyz").to_dict()
    rows = {row["term"]: (row["frequency"], row["mean"], row["std"]) for row in table["terms"]}
    assert rows["x"] == pytest.approx((0.75, 25.5, np.std([35, 33, 34, 0], ddof=1)))
    assert rows["x*z"][:2] == (0.75, -0.75)
    assert rows["y"][:2] == (0.5, -0.5)
    assert rows["exp(2*x)"][:2] == (0.25, 0.075)
    assert rows["x**2.5"][:2] == (0.25, 0.5)
    assert table["mean"].startswith("25.5*x - 0.5*y")


@pytest.mark.parametrize(
    ("picked", "verdict", "reason"),
    [
        ("-2.001*x - 0.3*v", "determined", "clearly wins"),
        ("-2.3*x - 0.3*v", "approximate", "gives other numbers"),
        ("-1.8*x", "approximate", "first alternative"),
        ("9*x*x*x*x", "poor-fit", "cannot be solved"),
    ],
)
@pytest.mark.slow
def test_the_pick_stands_unrefitted_and_the_verdict_tests_it(picked, verdict, reason):
    section = (
        "equations: {x: v, v: f}, unknown: {f: [x, v]}, initial: {x: 1, v: 0}, observe: [x, v]"
    )
    noisy = PATH + 1e-3 * np.random.default_rng(0).normal(size=PATH.shape)
    problem = problem_of(section, TIMES, *noisy)
    nodes = np.array([np.interp(problem.mesh.time, TIMES, row) for row in PATH])
    mean = Reference(start_near(nodes, [1e-3, 1e-3]), -2 * nodes[:1])

    def engine(label, targets, seed):
        assert len(targets[0].values) == len(TIMES)
        return [[FrontEntry(1, 1.0, parse("-1")), FrontEntry(7, 1e-6, parse(picked))]]

    distiller = MeanDistiller(
        LearnedRates(problem, {0: mean}, mean.fit.noise, engine, 3, 0, in_turn)
    )

    def outcome():
        return problem, search(TrajectoryScorer(problem, in_turn), distiller.proposers, 3).rank()

    answer = distiller.conclude(outcome).findings.to_dict()
    assert answer["unknowns"]["f"] == picked.replace("x*x*x*x", "x**4")
    assert answer["verdict"] == verdict
    assert reason in " ".join(answer["reasons"])
