"""The monomials of a library. With very many arguments, those that mix the most are left out."""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement
from math import comb

import numpy as np

from hode.core.model.system import Unknown

_MOST = 2000  # of one degree above the second


def most_mixed(arguments: int, degree: int) -> int:
    """Return how many distinct arguments a monomial of this degree may have."""
    counts = np.cumsum([comb(arguments, k) * comb(degree - 1, k - 1) for k in range(1, degree + 1)])
    return degree if degree <= 2 else max(int(np.sum(counts <= _MOST)), 1)


def monomials(arguments: Sequence[str], degree: int) -> list[tuple[str, ...]]:
    """Return the monomials of one degree, each as its factors."""
    most = min(most_mixed(len(arguments), degree), len(arguments))
    groups = combinations(range(len(arguments)), most)
    found = {one for group in groups for one in combinations_with_replacement(group, degree)}
    return [tuple(arguments[i] for i in one) for one in sorted(found)]


def left_out(unknown: Unknown) -> str | None:
    """Return a sentence on the monomials that an unknown's library lacks, if it lacks any."""
    count, vocabulary = len(unknown.vocabulary.likely(unknown.arguments)), unknown.vocabulary
    for degree in range(3, max(vocabulary.power, 3) + 1):
        if (most := most_mixed(count, degree)) < min(degree, count):
            return (
                f"With {count} arguments, monomials of degree {degree} or more are tried only if "
                f"they hold at most {most} of them."
            )
    return None
