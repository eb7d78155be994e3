"""Which members of an ensemble count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hode.core.errors import ComputationError
from hode.core.inference.member import Member
from hode.core.inference.problem import Problem

_MUCH_WORSE = 3.0  # times the residuals of the better members
_CLOSE_ENOUGH = 1e-3  # of the spread: no member with residuals this small is dropped


@dataclass(frozen=True)
class Ensemble:
    """The trained members that count, and why the others were dropped."""

    problem: Problem  # that they were trained on
    members: dict[int, Member]  # those that count, by index
    dropped: dict[int, str]  # why

    @property
    def misses(self) -> np.ndarray:
        """The median over the members of each quantity's RMS residual."""
        return np.median(
            [one.checked.misses(self.problem) for one in self.members.values()], axis=0
        )


def gather(problem: Problem, outcomes: Sequence[Member | str], drop_poor: bool = True) -> Ensemble:
    """Return the ensemble of the members that trained and, if `drop_poor`, fit well.

    `outcomes` holds each member, or why it failed.
    """
    dropped = {i: outcome for i, outcome in enumerate(outcomes) if isinstance(outcome, str)}
    trained = {i: outcome for i, outcome in enumerate(outcomes) if isinstance(outcome, Member)}
    if not trained:
        others = " (and so did every other member)" if len(outcomes) > 1 else ""
        raise ComputationError(f"training failed{others}: {dropped[0]}")
    levels = {
        i: np.exp(np.mean(np.log(m.checked.noise / problem.spread))) for i, m in trained.items()
    }
    good = np.quantile(list(levels.values()), 0.25, method="lower")
    for index, level in levels.items():
        if drop_poor and level > max(_MUCH_WORSE * good, _CLOSE_ENOUGH):
            dropped[index] = (
                f"its residuals are {level / good:.3g} times those of the better members"
            )
    members = {i: m for i, m in trained.items() if i not in dropped}
    return Ensemble(problem, members, dict(sorted(dropped.items())))
