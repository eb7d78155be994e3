"""How many candidates a search may try in each round."""

from typing import NamedTuple

from hode.core.inference.problem import Problem

_AFFORDABLE = 500  # nodes, up to which a search makes its whole effort
_LEAST_SHARE = 0.2


class Effort(NamedTuple):
    """The limits of one round. They count work and not time, so that a result can be repeated."""

    parents: int = 4  # leaders that are expanded
    moves: int = 150  # that are screened
    essential: int = 75  # further ones that are screened whatever their prediction
    refits: int = 50  # of those, refitted in full
    first_refits: int = 80  # the same, of the first proposals
    carried_over: int = 40  # to another noise model

    @classmethod
    def on(cls, problem: Problem) -> "Effort":
        """Return the limits for a problem.

        On a long record each refit costs more, and the predictions that choose them are sharper.
        """
        share = min(max(_AFFORDABLE / len(problem.mesh.time), _LEAST_SHARE), 1.0)
        return cls(*(round(share * most) for most in cls()))
