import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.special import logsumexp
from support import integrate, model_of, monomial, problem_of

from hode.core.expression.parse import parse
from hode.core.expression.text import to_text
from hode.core.fit.descent import descend
from hode.core.fit.problem import Fit
from hode.core.fit.tasks import in_turn
from hode.core.propose.terms import Factor, law, structure, term
from hode.core.selection.evidence import structure_cost
from hode.core.selection.precedent import precedent
from hode.core.selection.ranking import finalise, rank
from hode.core.selection.refit import SEARCH, Trial, refit
from hode.core.selection.search import Pool
from hode.core.selection.verdict import judge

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
    return problem, Fit(np.zeros(0), nodes, np.full(2, 0.02), nodes.std(axis=1))


def searched(problem, fit, first):
    pool = Pool(problem, in_turn)
    pool.offer("", [Trial((first,), fit)])
    for _ in range(3):
        pool.improve("")
    return pool, rank(problem, pool.ranked(), pool.redundancy, in_turn)


def test_a_refit_reaches_the_maximum_likelihood_and_its_evidence_matches_an_integral():
    problem, fit = setting(6, 0.01)
    times, data = problem.record.times, problem.record.values.T
    found = finalise(problem, np.inf, refit(problem, SEARCH, Trial((TRUE,), fit))).refit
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
    described = structure_cost(problem, found.candidate) + precedent(problem.model).unit_cost(0, 3)
    assert found.evidence.score() - described == pytest.approx(-integral, abs=0.2)


def test_singular_and_undefined_candidates_lose():
    problem, fit = setting(6, 0.01)
    true = refit(problem, SEARCH, Trial((TRUE,), fit))
    collinear = law([*TRUE, monomial(0.1, "x", "y", "z")])  # x*z is 1
    singular = refit(problem, SEARCH, Trial((collinear,), fit))
    assert singular.evidence.score() > true.evidence.score() + 3
    assert finalise(problem, np.inf, singular).refit.evidence.score() > true.evidence.score() + 3
    undefined = (term([Factor(parse("log(-x)"))]),)
    assert refit(problem, SEARCH, Trial((undefined,), fit)) is None


def test_the_search_leaves_a_wrong_guess_with_one_compilation():
    problem, fit = setting(6, 0.0)
    refit(problem, SEARCH, Trial((TRUE,), fit))
    compiled = len(descend.programs)
    pool, ranking = searched(problem, fit, law([monomial(1.0, "x"), monomial(-1.0, "z")]))
    assert len(pool.refits) > 20
    assert len(descend.programs) == compiled
    winner = ranking.finalists[0].refit
    assert winner.structure == structure((TRUE,))
    assert [t.coefficient for t in winner.candidate[0]] == pytest.approx(
        [-0.7, 1.4, -0.6], rel=1e-6
    )
    assert list(map(to_text, ranking.conserved)) == ["x*z"]
    assert judge(problem, ranking, None).label == "determined"


def test_a_short_noisy_window_is_ambiguous():
    problem, fit = setting(1, 0.02)
    _, ranking = searched(problem, fit, TRUE)
    assert judge(problem, ranking, None).label == "ambiguous"
    assert 0.5 < ranking.weights.sum() <= 1
    assert list(ranking.weights) == sorted(ranking.weights, reverse=True)


def test_a_law_of_unit_coefficients_is_proposed_although_free_ones_would_lose():
    times = np.linspace(0, 2, 41)
    path = solution(times, -1, 1, -1)
    noisy = path[::2] + 0.02 * np.random.default_rng(0).normal(size=(2, 41))
    problem = problem_of(SECTION, times, *noisy)
    nodes = np.array([np.interp(problem.mesh.time, times, row) for row in path])
    fit = Fit(np.zeros(0), nodes, np.full(2, 0.02), nodes.std(axis=1))
    _, ranking = searched(problem, fit, law([monomial(-1.2, "y", "z")]))
    assert structure((TRUE,)) in [finalist.refit.structure for finalist in ranking.finalists[:5]]


@pytest.mark.parametrize("section", [SECTION, SECTION.replace("x - x*y", "2*x - 3*x*y")])
def test_unit_costs_are_a_distribution(section):
    ways = [1, 3 * 2, 3 * 4, 8]  # to choose units and their signs among three coefficients
    cost = precedent(model_of(section)).unit_cost
    assert sum(count * np.exp(-cost(k, 3)) for k, count in enumerate(ways)) == pytest.approx(1)


def test_known_equations_make_their_own_interactions_and_style_likelier():
    ones, others = (
        precedent(model_of(s)) for s in (SECTION, SECTION.replace("x - x*y", "2*x - 3*x*y"))
    )
    assert ones.unit_cost(3, 3) < others.unit_cost(3, 3)
    assert ones.unit_cost(0, 3) > others.unit_cost(0, 3)
    [unknown] = model_of(SECTION).unknowns
    known, new = (ones.shape_cost(unknown, monomial(1, *names).shape) for names in ("xy", "xz"))
    assert 0.5 < new - known < 2
