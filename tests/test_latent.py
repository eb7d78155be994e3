"""Systems with states that were not measured, and that no known equation holds."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from support import integrate, model_of, problem_of, study_of

import hode
from hode.core.errors import InputError
from hode.core.expression.parse import parse
from hode.core.laws.canonical import expand
from hode.core.laws.terms import all_terms, law_values
from hode.core.model.latent import latent_names
from hode.core.propose.proposal import Proposal
from hode.core.search.coordinates import Coordinates, in_sparser_coordinates
from hode.core.search.equivalence import Equivalence
from hode.core.search.latent_scale import in_normal_scale, with_nodes
from hode.core.search.moves import neighbours
from hode.core.search.refit import SEARCH, refit

SECTION = (
    "equations: {x: f, h: g}, unknown: {f: [x, h], g: [x, h]}, observe: x,"
    "initial: {x: {guess: 1}, h: {guess: 1}}"
)
PREY = "1.2*x - 0.45*x*h", "0.28*x*h - 0.8*h"
TIMES = np.linspace(0, 14, 90)


def noise(size, shape, seed=0):
    return size * np.random.default_rng(seed).normal(size=shape)


def prey(x, h):
    return [1.2 * x - 0.45 * x * h, 0.28 * x * h - 0.8 * h]


PROBLEM = problem_of(SECTION, TIMES, integrate(prey, [7, 1.2], TIMES)[0] + noise(0.03, 90))


def proposal(laws=PREY, hidden=lambda x, h: h):
    times = PROBLEM.mesh.time
    x, h = (np.interp(times, TIMES, row) for row in integrate(prey, [7, 1.2], TIMES))
    fit = with_nodes(PROBLEM, PROBLEM.first_fit(), np.array([x, hidden(x, h)]))
    return Proposal(tuple(expand(parse(law)) for law in laws), fit._replace(noise=np.array([0.03])))


def rates(one):
    arguments = PROBLEM.arguments_along(one.fit)
    return np.array([law_values(law, arguments, len(PROBLEM.mesh.time)) for law in one.candidate])


def discover(table, runs=None, data=None, **section):
    config = {"data": {"time": "t"} | (data or {}), "discover": {"variables": ["x"]} | section}
    return hode.run(config, data=table, jobs=1, cache=True, runs=runs)


def count_terms(result):
    return sum(len(sp.Add.make_args(sp.expand(rate))) for rate in result.equations.values())


@pytest.mark.parametrize(
    ("change", "latent"),
    [(("", ""), ["h"]), (("x: f,", "x: f - x*h,"), []), (("h: {guess: 1}", "h: 1"), []),
     (("observe: x", "observe: {y: x + h}"), [])],
)  # fmt: skip
def test_a_state_is_latent_only_if_nothing_known_holds_it(change, latent):
    assert latent_names(model_of(SECTION.replace(*change))) == latent


@settings(max_examples=25)
@given(st.floats(-2, 2), st.floats(-2, 2), st.floats(0.2, 3))
def test_a_change_of_coordinate_obeys_the_chain_rule(shift, multiple, scale):
    old = proposal()
    coordinates = Coordinates(PROBLEM, old)
    change = coordinates.same.copy()
    change[2] = shift, multiple, scale
    new, (of_x, of_h) = coordinates.changed(change), old.fit.sizes
    weights = multiple * of_h / of_x, scale
    np.testing.assert_allclose(new.fit.nodes[1], shift * of_h + weights @ old.fit.nodes, atol=1e-9)
    np.testing.assert_allclose(rates(new), [rates(old)[0], weights @ rates(old)], atol=1e-6)


@settings(max_examples=10)
@given(st.floats(0.3, 2), st.floats(0.3, 2))
def test_the_sparsest_coordinate_is_found_again(shift, multiple):
    coordinates = Coordinates(PROBLEM, proposal())
    change = coordinates.same.copy()
    change[2, :2] = -shift, multiple
    mixed = coordinates.changed(change)
    assert len(all_terms(mixed.candidate)) > 6
    assert proposal().structure in [one.structure for one in in_sparser_coordinates(PROBLEM, mixed)]


def test_a_state_that_acts_only_through_its_square_is_replaced_by_that():
    root = proposal(("1.2*x - 0.45*x*h**2", "0.14*x*h - 0.4*h"), lambda x, h: np.sqrt(h))
    [square] = [
        x for x in in_sparser_coordinates(PROBLEM, root) if x.structure == proposal().structure
    ]
    np.testing.assert_allclose(square.fit.nodes, proposal().fit.nodes)
    np.testing.assert_allclose(rates(square), rates(proposal()))
    scores = [refit(PROBLEM, SEARCH, one).evidence.score() for one in (square, root)]
    assert scores[0] < scores[1]


def test_a_fit_whose_response_overflows_has_no_moves():
    fitted = refit(PROBLEM, SEARCH, proposal())
    assert neighbours(PROBLEM, 1.0, fitted)
    unstable = replace(fitted, fit=fitted.fit._replace(nodes=1e80 * fitted.fit.nodes))
    with np.errstate(all="ignore"):
        assert neighbours(PROBLEM, 1.0, unstable) == []


def test_systems_that_differ_only_in_their_coordinate_are_one_answer():
    winner = refit(PROBLEM, SEARCH, proposal())
    logarithm = proposal(("1.2*x - 0.45*x*exp(h)", "0.28*x - 0.8"), lambda x, h: np.log(h))
    crowded = proposal(("1.2*x - 0.1*x**2 - 0.45*x*h", PREY[1]))
    around = Equivalence(PROBLEM, winner)
    assert around.adds_nothing(refit(PROBLEM, SEARCH, logarithm), winner, 1.0)
    assert around.difference(crowded, winner) > 0.05


def test_the_normal_scale_has_a_unit_anchor_a_positive_state_and_finite_errors():
    turned = proposal(("1.2*x + 0.045*x*h", PREY[1]), lambda x, h: -10 * h)
    normal = in_normal_scale(PROBLEM, refit(PROBLEM, SEARCH, turned))
    assert [term.coefficient for term in all_terms(normal.candidate) if term.unit] == [-1]
    assert normal.fit.nodes[1, 0] == pytest.approx(0.45 * 1.2, rel=0.03)
    assert np.sqrt(np.diag(normal.evidence.covariance(vagueness=1e6))).max() < 0.1


@pytest.mark.parametrize(
    ("config", "cause"),
    [("discover: {variables: [x], hidden: [x]}", "'x' is already a variable"),
     ("discover: {variables: [x], hidden: [a, b, c]}", "hidden"),
     ("discover: {variables: [x], hidden: [h], tokens: ['sin(h)']}", "may not hold h"),
     ("discover: {variables: [x], hidden: [h]}, method: paper", "under the default method")],
)  # fmt: skip
def test_what_cannot_go_with_a_hidden_state_is_refused(config, cause):
    with pytest.raises(InputError, match=cause):
        study_of(f"{{data: {{file: unread}}, {config}}}")


@pytest.mark.slow
def test_the_example_finds_the_predator_and_predicts(hode, tmp_path):
    hode("init", "hare_alone", cwd=tmp_path)
    done = hode("run", "hare_alone.yaml", "--json", "--set=discover.hidden=automatic", cwd=tmp_path)
    result = json.loads(done.stdout)
    found = [{t["term"]: t["value"] for t in terms} for terms in result["coefficients"].values()]
    true = [{"hare": 0.55, "hare*h1": -1}, {"h1": -0.8, "hare*h1": 0.024}]
    assert found == [pytest.approx(terms, rel=0.05) for terms in true]
    assert "The data call for one hidden state." in result["notes"]
    assert all(plan["kind"] == "longer" for plan in result["advice"])
    again = hode("predict", result["run"], "--set=initial.hare=10", "--json", cwd=tmp_path)
    predicted = pd.read_csv(tmp_path / json.loads(again.stdout)["run"] / "prediction.csv")[:200]
    [hare, _] = integrate(
        lambda u, v: [0.55 * u - 0.028 * u * v, 0.024 * u * v - 0.8 * v],
        [10, 4],
        predicted.t.values,
    )
    np.testing.assert_allclose(predicted.hare, hare, rtol=0.15)


@pytest.mark.slow
def test_nothing_is_hidden_where_nothing_is_missing():
    t = np.linspace(0, 12, 80)
    table = pd.DataFrame({"t": t, "x": 10 / (1 + 30 * np.exp(-0.8 * t)) + noise(0.06, 80)})
    assert list(discover(table, hidden="automatic").equations) == ["x"]
    assert discover(table, hidden=["h"], rounds=1).verdict != "determined"


@pytest.mark.slow
def test_a_driven_hidden_state_in_two_experiments_with_gaps():
    t, tables = np.arange(80) * 0.25, []
    for number, start in enumerate([(0, 0), (2, -1)]):
        u = np.repeat(np.random.default_rng(number).uniform(0, 2, 8), 10)

        def rate(time, state, u=u):
            x, h = state
            return [h - 0.5 * x**2, 1.5 * u[min(int(time / 0.25), 79)] - 0.7 * h]

        x = solve_ivp(rate, t[[0, -1]], np.abs(start), t_eval=t, max_step=0.01).y[0]
        x = np.where(noise(1, 80, 5 + number) > 1, np.nan, x + noise(0.01, 80, number))
        tables.append(pd.DataFrame({"t": t, "x": x, "u": u, "run": number}))
    result = discover(pd.concat(tables), data={"experiment": "run"}, hidden=["h"], external=["u"])
    x, h, u = sp.symbols("x h u")
    found = [sp.expand(result.equations[state]).as_coefficients_dict() for state in "xh"]
    found = [{term: float(value) for term, value in terms.items()} for terms in found]
    assert found == [
        pytest.approx(one, rel=0.05) for one in ({h: 1, x**2: -0.5}, {u: 1.5, h: -0.7})
    ]


@pytest.mark.slow
def test_unknown_equations_in_a_model_do_not_collapse_their_hidden_state():
    model = {
        "equations": {"x": "1.2*x + f", "h": "g"},
        "unknown": {"f": ["x", "h"], "g": ["x", "h"]},
        "initial": {"x": 7, "h": {"guess": 1}},
        "observe": ["x"],
    }
    table = pd.DataFrame({"t": TIMES, "x": PROBLEM.record.values[:, 0]})
    config = {"data": {"time": "t"}, "model": model, "ensemble": {"members": 2}}
    result = hode.run(config, data=table, jobs=1, cache=True)
    assert count_terms(result) == 4
    assert float(result.equations["h"].subs({"x": 0, "h": 1})) == pytest.approx(-0.8, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("remembers", [True, False])
def test_a_misfit_with_a_memory_points_to_a_further_state(remembers):
    t = np.arange(200) * 0.2
    u = np.repeat(np.random.default_rng(0).uniform(0, 2, 20), 10)

    def rate(time, state):
        x, h = state
        return [
            u[min(int(time / 0.2), 199)] - x + (0.3 * h if remembers else -0.3 * x**2),
            (x - h) / 3,
        ]

    x = solve_ivp(rate, t[[0, -1]], [0, 0], t_eval=t, max_step=0.01).y[0] + noise(0.003, 200)
    model = {
        "equations": {"x": "a*u - b*x"},
        "inputs": ["u"],
        "initial": {"x": 0},
        "observe": ["x"],
    }
    model["parameters"] = {"a": {"guess": 1}, "b": {"guess": 1}}
    config = {"data": {"time": "t"}, "model": model, "ensemble": {"members": 1}}
    result = hode.run(config, data=pd.DataFrame({"t": t, "x": x, "u": u}), jobs=1, cache=True)
    assert result.verdict == "approximate"
    assert any("a further state" in reason for reason in result.reasons) == remembers
