"""Random effects: how each subject's numbers lie about those of a typical subject.

An effect is a per-experiment value with a normal distribution about 0. The model's own names stand
for the typical values, and each is given its effect wherever the model is evaluated.
"""

import math
from typing import Literal, NamedTuple

from hode.core.expression.tree import Expr, Name, call
from hode.core.model.parameters import Estimate

Distribution = Literal["lognormal", "normal"]

VARYING_NUMBERS = 6  # the first of a law: as many as the usual tape holds, and few data support


class RandomEffect(NamedTuple):
    """The variation between subjects of an estimate, or of one number of an unknown's law."""

    of: str
    distribution: Distribution = "lognormal"
    number: int | None = None  # its place among the numbers of the law
    group: int | None = None  # of correlated effects

    @property
    def name(self) -> str:
        """The name of its value in a subject. No declared name can equal it."""
        return f"effect({self.of})" if self.number is None else f"effect({self.of} {self.number})"

    def scaled(self, typical: Expr) -> Expr:
        """Return a typical value times the lognormal factor of a subject."""
        return call("*", typical, call("exp", Name(self.name)))

    def individual(self, estimate: Estimate) -> Expr:
        """Return a subject's value of an estimate, which keeps within its bounds.

        A lognormal one counts from its lower bound, and is logit-normal below an upper one. A
        normal one stops at its bounds.
        """
        typical, lower, upper = Name(estimate.name), estimate.lower, estimate.upper
        if self.distribution == "normal":
            value: Expr = call("+", typical, Name(self.name))
            value = call("max", value, lower) if lower > -math.inf else value
            return call("min", value, upper) if upper < math.inf else value
        value = self.scaled(call("-", typical, lower) if lower else typical)
        if upper < math.inf:
            share = call("/", value, call("+", value, call("-", upper, typical)))
            value = call("*", upper - lower, share)
        return call("+", lower, value) if lower else value

    def stretch(self, estimate: Estimate, typical: float) -> float:
        """Return the slope by the effect of a typical subject's value, or of its logarithm."""
        if self.distribution == "normal" or not typical:
            return 1.0
        above = typical - estimate.lower
        return above / typical * (1 - above / (estimate.upper - estimate.lower))
