"""How many candidates a search may try in each round."""

from typing import NamedTuple

from hode.core.inference.problem import Problem

_AFFORDABLE = 500  # nodes, up to which a search makes its whole effort
_LEAST_SHARE = 0.2
# Unknowns, up to which it does. A refit's work grows with their cube, so beyond these the effort
# falls with their square, and one move then mends all equations at once.
_FEW_UNKNOWNS = 4
_MARGINAL = 10  # finalists in a population, each of which costs as much as some thirty refits


class Effort(NamedTuple):
    """The limits of one round. They count work and not time, so that a result can be repeated."""

    parents: int = 4  # leaders that are expanded
    moves: int = 150  # that are screened
    essential: int = 75  # further ones that are screened whatever their prediction
    refits: int = 50  # of those, refitted in full
    first_refits: int = 80  # the same, of the first proposals
    carried_over: int = 40  # to another noise model
    proposals: int = 300  # that are screened, from all sources
    sizes: int = 60  # of candidates, the best of which are refitted for the Pareto front
    first_batch: int = 8  # refitted before the rest, which are then held against their best
    rivals: int = 1  # 0 where neither the closest fit nor a mere rival is worth expanding
    finalists: int = 30  # distinct leaders that are solved adaptively

    @classmethod
    def on(cls, problem: Problem) -> "Effort":
        """Return the limits for a problem.

        On a long record each refit costs more, and the predictions that choose them are sharper.
        """
        by_size = min(_FEW_UNKNOWNS / max(len(problem.model.unknowns), 1), 1.0) ** 2
        by_length = min(max(_AFFORDABLE / len(problem.mesh.time), _LEAST_SHARE), 1.0)
        shares = [by_size * by_length] * 6 + [by_size] * 5
        limits = zip(cls(), _LEAST, shares, strict=True)
        effort = cls(*(max(round(share * most), least) for most, least, share in limits))
        finalists = min(effort.finalists, _MARGINAL) if problem.model.effects else effort.finalists
        return effort._replace(finalists=finalists)


_LEAST = Effort(1, 6, 2, 4, 3, 3, 6, 2, 1, 0, 4)
