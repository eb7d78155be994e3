"""Candidates for all unknowns together, from regression on each of them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from hode.core.expression.tree import Name, call, substitute
from hode.core.inference.problem import Problem
from hode.core.laws.canonical import expand
from hode.core.laws.terms import Law, count_numbers
from hode.core.propose import native
from hode.core.propose.front import Engine, Front, Target
from hode.core.propose.law_search import searched
from hode.core.propose.proposal import Proposal
from hode.core.propose.reference import Reference, accuracy, combine, targets
from hode.core.propose.regression import Regression
from hode.core.propose.sparse_laws import tuned_laws
from hode.core.tasks import Tasks

_PLAIN_SIZES = (0.01, 100.0)  # values of such a size keep their units, and so their plain numbers
_MOST_ROWS, _INDEPENDENT = 500, 30.0  # of a fitted rate that is regressed on
_TUNED = 12  # laws for each unknown
_SHORT, _TUNED_SHORT = 5, 2  # and of each count of numbers up to this one, the best two


def from_library(
    problem: Problem, searches: native.Searches, reference: Reference
) -> list[Proposal]:
    """Return proposals from sparse regression on the token library."""
    laws = [native.from_library(target, searches) for target in targets(problem, reference)]
    return _combine(problem, reference, laws)


def free_form(problem: Problem, tasks: Tasks, reference: Reference, seed: int) -> list[Proposal]:
    """Return proposals from ratios of polynomials and from genetic programming."""
    wanted = targets(problem, reference)
    laws = native.free_form(wanted, seed, tasks)
    if len(wanted) > 1:  # each law also meets the library's best for the other unknowns
        for found, target in zip(laws, wanted, strict=True):
            found += native.from_library(target, native.NARROW)
    return _combine(problem, reference, laws)


def on_fitted_rates(problem: Problem, reference: Reference) -> list[Regression]:
    """Return the regressions on the rates that fitted equations give, which have no noise."""
    found, floor = [], accuracy(problem, reference)
    for arguments, values, vocabulary in targets(problem, reference):
        stride = 1 + len(values) // _MOST_ROWS
        thinned, rows = (
            {n: x[::stride] for n, x in arguments.items()},
            sparse.eye_array(len(values[::stride]), format="csr"),
        )
        found.append(Regression(thinned, values[::stride], rows, _INDEPENDENT, floor, vocabulary))
    return found


def tuned_and_edited(regression: Regression, present: Law) -> list[Law]:
    """Return the best laws that edits reach from the library and from the `present` one."""
    laws = searched(regression, [present, *tuned_laws(regression)])
    # The regression may rest on an approximation, which long laws follow better than the truth.
    by_length = [[one for one in laws if count_numbers(one) == n] for n in range(_SHORT + 1)]
    short = (one for group in by_length for one in group[:_TUNED_SHORT])
    return list(dict.fromkeys([*laws[:_TUNED], *short]))


def from_engine(
    problem: Problem, engine: Engine, reference: Reference, seed: int
) -> list[Proposal]:
    """Return proposals from the fronts that a symbolic regression engine finds.

    Genetic programming starts from constants near 1, so extreme units are scaled away.
    """
    wanted = targets(problem, reference)
    scaled = [
        Target({name: x / _unit(x) for name, x in arguments.items()}, values / _unit(values))
        for arguments, values, _ in wanted
    ]
    fronts = []
    found = engine("Regressing", scaled, seed)
    for (arguments, values, _), front in zip(wanted, found, strict=True):
        inputs = {name: call("/", Name(name), _unit(x)) for name, x in arguments.items()}
        trees = (call("*", _unit(values), substitute(row.expression, inputs)) for row in front)
        fronts.append([r._replace(expression=tree) for r, tree in zip(front, trees, strict=True)])
    return from_fronts(problem, reference, fronts)


def from_fronts(problem: Problem, reference: Reference, fronts: Sequence[Front]) -> list[Proposal]:
    """Return proposals from the expressions on one front for each unknown."""
    laws = [[law for row in front if (law := expand(row.expression))] for front in fronts]
    return _combine(problem, reference, laws)


def _unit(values: np.ndarray) -> float:
    """Return the scale to divide values by: their root mean square if extreme, otherwise 1."""
    size = float(np.sqrt(np.mean(values**2)))
    return 1.0 if size == 0 or _PLAIN_SIZES[0] < size < _PLAIN_SIZES[1] else size


def _combine(problem: Problem, reference: Reference, laws: list[list[Law]]) -> list[Proposal]:
    """Rank each unknown's laws by description length, and return them combined as proposals."""
    ranked = [
        sorted(found, key=partial(native.description_length, target))
        for found, target in zip(laws, targets(problem, reference), strict=True)
    ]
    return combine(reference, ranked)
