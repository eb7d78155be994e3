"""The familiar functions of which laws are made: the data of the grammar.

A motif is a product of formulas in the holes `x` and `y`, which arguments fill, or in the time `t`.
Its other names are constants. They start from grids that the range of the arguments sets.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, product

import numpy as np

from hode.core.expression.parse import parse
from hode.core.expression.tree import Expr, Name, names, substitute, weight_name
from hode.core.laws.argument_range import ArgumentRange
from hode.core.laws.terms import Factor, Shape, term
from hode.core.model.system import TIME

Starts = Iterable[tuple[float, ...]]  # of the constants; none where the motif does not apply

_HOLES = ("x", "y")
_HALF_SATURATIONS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # of the argument's largest value
_GROWTHS = (-10.0, -4.0, -1.5, -0.5, 0.5, 1.5, 4.0)  # e-foldings over the argument's range
_FALLS = (10.0, 4.0, 1.5)  # the same, of a bell or of Arrhenius's law
_STEEPNESSES = (1.5, 4.0)  # the argument of tanh at the largest value
_EXPONENTS = (0.7, 1.5)  # of a free power
_HILL_MIDPOINTS = (0.1, 0.25, 0.5, 1.0)  # within the argument's range
_HILL_EXPONENT = 4.0
_RATIOS = (0.1, 0.5, 2.0, 10.0)  # of two summands in a denominator, at their largest
_THRESHOLDS = (0.1, 0.25, 0.4, 0.55, 0.7, 0.85)  # within the argument's range
_LARGEST_EXPONENT = 100.0  # of e, so that squares are still numbers


@dataclass(frozen=True, eq=False)
class Motif:
    """A familiar function, with its probability and the starts of its constants."""

    name: str
    family: str
    per_mille: float  # the chance that a term's next factor is this motif
    formulas: tuple[str, ...]
    starts: Callable[..., Starts]  # of the range of each hole
    token: bool = False  # it is also a token of the evolution, and of a field's library
    alone: bool = True  # it may be the only motif of a term

    @cached_property
    def _trees(self) -> list[Expr]:
        """The formulas, with the constants of each named by `weight_name`."""
        trees = []
        for tree in map(parse, self.formulas):
            constants = (name for name in names(tree) if name not in (*_HOLES, TIME))
            trees.append(
                substitute(tree, {c: Name(weight_name(i)) for i, c in enumerate(constants)})
            )
        return trees

    @cached_property
    def holes(self) -> tuple[str, ...]:
        """The names in the formulas that stand for arguments."""
        used = {name for tree in self._trees for name in names(tree)}
        return tuple(name for name in (*_HOLES, TIME) if name in used)

    @cache  # noqa: B019 - motifs live as long as the process
    def fillings(self, arguments: tuple[str, ...]) -> list[tuple[str, ...]]:
        """Return the arguments that may fill the holes. Two come in canonical order."""
        ordered = [str(form[0]) for form in term(Factor(Name(name)) for name in arguments).shape]
        chosen = combinations(ordered, len(self.holes))
        return [one for one in chosen if TIME not in self.holes or TIME in one]

    @cache  # noqa: B019
    def forms(self, filling: tuple[str, ...]) -> Shape:
        """Return the formulas in these arguments."""
        holes = dict(zip(self.holes, map(Name, filling), strict=True))
        return tuple(substitute(tree, holes) for tree in self._trees)

    def starts_in(
        self, filling: tuple[str, ...], ranges: Mapping[str, ArgumentRange]
    ) -> list[tuple[float, ...]]:
        """Return the starts of the constants, all of which are in the last formula."""
        return [tuple(map(float, one)) for one in self.starts(*(ranges[name] for name in filling))]


def _each(condition: bool, *grids: Sequence[float] | np.ndarray) -> Starts:
    """Return every combination from the grids if the condition holds, and else none."""
    return product(*grids) if condition else ()


def _half_saturations(x: ArgumentRange) -> Starts:
    """Return the starts of K in K + x."""
    return _each(x.is_amount, np.multiply(_HALF_SATURATIONS, x.top))


def _squared_half_saturations(x: ArgumentRange) -> Starts:
    """Return the starts of K in K + x**2."""
    return product(np.multiply(_HALF_SATURATIONS, x.top) ** 2)


def _haldane(x: ArgumentRange) -> Starts:
    """Return the starts of a denominator whose rate peaks within the range."""
    peaks = np.multiply(_HILL_MIDPOINTS[:3], x.top)
    return [(peak**2, 2 * peak) for peak in peaks if x.is_amount]


def _contois(x: ArgumentRange, y: ArgumentRange) -> Starts:
    """Return the starts of K in K*x + y."""
    return _each(x.is_amount and y.is_amount, np.multiply(_RATIOS, y.top / x.top))


def _competition(x: ArgumentRange, y: ArgumentRange) -> Starts:
    """Return the starts of K and a in K + a*x + y."""
    return [(y.top / 3, a) for (a,) in _contois(x, y)]


def _hill(x: ArgumentRange, guarded: bool) -> Starts:
    """Return the midpoints and the exponent of a Hill function.

    Where an amount reaches zero, the form is `guarded` against its dipping below.
    """
    midpoints = max(x.low, 0.0) + np.multiply(_HILL_MIDPOINTS, x.span)
    return _each(x.is_amount and x.reaches_zero == guarded, midpoints, [_HILL_EXPONENT])


def _growths(x: ArgumentRange) -> Starts:
    """Return the rates of an exponential."""
    return [(g / x.span,) for g in _GROWTHS if abs(g) * x.top / x.span < 2 * _LARGEST_EXPONENT]


def _barriers(x: ArgumentRange) -> Starts:
    """Return the starts of -E in exp(-E/x)."""
    barriers = [] if x.reaches_zero else np.divide(_FALLS, 1 / x.low - 1 / x.high)
    return [(-barrier,) for barrier in barriers if barrier < 2 * _LARGEST_EXPONENT * x.low]


def _logistic(x: ArgumentRange) -> Starts:
    """Return the constants of sigmoids about the ends and the middle of the range."""
    for growth, share in product((-6.0, -2.0, 2.0, 6.0), (0.0, 0.5, 1.0)):
        if abs(exponent := growth * (x.low / x.span + share)) < _LARGEST_EXPONENT:
            yield np.exp(exponent), growth / x.span


def _logistic_of_two(x: ArgumentRange, y: ArgumentRange) -> Starts:
    """Return the constants of gentle sigmoids about the middle of both ranges."""
    for a, b in product((-1 / x.span, 1 / x.span), (-1 / y.span, 1 / y.span)):
        if abs(exponent := (a * (x.low + x.high) + b * (y.low + y.high)) / 2) < _LARGEST_EXPONENT:
            yield np.exp(exponent), a, b


def _thresholds(x: ArgumentRange) -> Starts:
    """Return the places of a step or a kink."""
    return product(x.low + np.multiply(_THRESHOLDS, x.span))


def _angle(*ranges: ArgumentRange) -> Starts:
    """Return the one start, of no constant, if the arguments may be angles."""
    return _each(all(x.may_be_angle for x in ranges))


def _few_waves(x: ArgumentRange) -> Starts:
    """Return the frequencies of a wave in an argument other than the time."""
    return _each(not x.is_time, np.array([3.0, 4.5, 6.0, 7.5]) / x.span)


# fmt: off
MOTIFS = (
    Motif("Michaelis-Menten", "rational", 40, ("x", "1/(K + x)"), _half_saturations),
    Motif("inhibition", "rational", 15, ("1/(K + x)",), _half_saturations, token=True),
    Motif("reciprocal", "rational", 30, ("1/x",), lambda x: _each(x.has_one_sign), token=True),
    Motif("inverse square", "rational", 3, ("1/x**2",), lambda x: _each(x.has_one_sign)),
    Motif("Holling III", "rational", 20, ("x", "x", "1/(K + x**2)"), _squared_half_saturations),
    Motif("Holling IV", "rational", 3, ("x", "1/(K + x**2)"), _squared_half_saturations),
    Motif("cooperative inhibition", "rational", 7, ("1/(K + x**2)",), _squared_half_saturations),
    Motif("Haldane", "rational", 2, ("x", "1/(K + a*x + x**2)"), _haldane),
    Motif("Contois", "rational", 4, ("1/(K*x + y)",), _contois),
    Motif("competitive inhibition", "rational", 2, ("1/(K + a*x + y)",), _competition),
    Motif("Hill repression", "rational", 0.3, ("1/(1 + (x/K)**n)",), lambda x: _hill(x, False)),
    Motif("Hill repression", "rational", 0.3, ("1/(1 + abs(x/K)**n)",), lambda x: _hill(x, True)),
    Motif("Hill", "rational", 0.3, ("(x/K)**n/(1 + (x/K)**n)",), lambda x: _hill(x, False)),
    Motif("Hill", "rational", 0.3, ("abs(x/K)**n/(1 + abs(x/K)**n)",), lambda x: _hill(x, True)),
    Motif("logistic growth", "polynomial", 10, ("x", "K - x"),
          lambda x: _each(x.is_amount, [x.top, 2 * x.top]), alone=False),
    Motif("exponential", "exponential", 9, ("exp(k*x)",), _growths, token=True),
    Motif("logarithm", "exponential", 7, ("log(x)",), lambda x: _each(x.low > 0), token=True),
    Motif("bell", "exponential", 4, ("exp(k*x**2)",),  # far from its peak, it is just a decay
          lambda x: _each(x.reaches_zero, -np.divide(_FALLS, x.top**2))),
    Motif("Arrhenius", "exponential", 0.5, ("exp(E*(1/x))",), _barriers),
    Motif("tanh", "exponential", 3, ("tanh(k*x)",),
          lambda x: product(np.divide(_STEEPNESSES, x.top))),
    Motif("logistic function", "exponential", 0.2, ("1/(K + exp(k*x))",), _logistic),
    Motif("firing rate", "exponential", 0.05, ("1/(K + exp(a*x + b*y))",), _logistic_of_two),
    Motif("square root", "roots", 18, ("sqrt(x)",), lambda x: _each(x.is_amount), token=True),
    Motif("power", "roots", 7, ("x**n",), lambda x: _each(x.low > 0, _EXPONENTS)),
    Motif("order of reaction", "roots", 0.2, ("(K - x)**n",),
          lambda x: _each(x.is_amount, [1.1 * x.top], _EXPONENTS)),
    Motif("magnitude", "roots", 7, ("abs(x)",), lambda x: _each(not x.has_one_sign), token=True),
    Motif("quadratic drag", "roots", 4, ("x", "abs(x)"), lambda x: _each(not x.is_amount)),
    Motif("sine", "trigonometric", 18, ("sin(x)",), _angle, token=True),
    Motif("cosine", "trigonometric", 18, ("cos(x)",), _angle, token=True),
    Motif("tangent", "trigonometric", 1, ("sin(x)", "1/cos(x)"), _angle),
    Motif("cotangent", "trigonometric", 1, ("cos(x)", "1/sin(x)"), _angle),
    Motif("phase coupling", "trigonometric", 9, ("sin(x - y)",), _angle),
    Motif("phase coupling", "trigonometric", 9, ("cos(x - y)",), _angle),
    # A wave of free frequency can mimic almost any short record, and is a rare law except in time.
    Motif("wave", "trigonometric", 0.15, ("sin(w*x)",), _few_waves),
    Motif("wave", "trigonometric", 0.15, ("cos(w*x)",), _few_waves),
    Motif("periodic drive", "trigonometric", 9, ("sin(w*t)",), lambda t: product(t.frequencies)),
    Motif("periodic drive", "trigonometric", 9, ("cos(w*t)",), lambda t: product(t.frequencies)),
    Motif("periodic drive", "trigonometric", 4.5, ("sin(phase + w*t)",),
          lambda t: product((np.pi / 4, -np.pi / 4), t.frequencies)),
    Motif("dry friction", "switches", 2, ("sign(x)",), lambda x: _each(x.low < 0 < x.high)),
    Motif("step up", "switches", 0.5, ("1 + sign(x - c)",), _thresholds),
    Motif("step down", "switches", 0.5, ("1 - sign(x - c)",), _thresholds),
    Motif("onset", "switches", 1, ("1 + sign(t - c)",), _thresholds),
    Motif("end", "switches", 1, ("1 - sign(t - c)",), _thresholds),
    Motif("ramp", "switches", 0.3, ("max(x - c, 0)",), _thresholds),
)
# fmt: on
