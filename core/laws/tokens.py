"""The tokens that terms are made of, and the rules that terms obey."""

import itertools
import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

import numpy as np

from hode.core.config.discovery import Discovery
from hode.core.data.field import Field
from hode.core.expression.tree import Expr, Name, call, weight_name
from hode.core.laws.argument_range import ArgumentRange
from hode.core.laws.motifs import MOTIFS
from hode.core.laws.terms import Factor, Shape, term
from hode.core.model.system import FAMILIES, TIME

Product = tuple[Factor, ...]  # a term without its coefficient; a power repeats its factor
Item = TypeVar("Item")

_CONSTANT_TERM = 0.06  # the chance that a new term has no token
_HIGHER_POWER = 0.25  # the chance of each further power
_FUNCTION_WEIGHT = 0.3  # of each family of functions, beside 1 for the variables
_PARAMETER_STEP = 0.03  # a mutation's standard deviation, as a share of the parameter's range
_POINTS_PER_PERIOD = 10  # of the fastest wave, by default
_EXTERNAL_ORDER = 2  # of an external field's derivatives: a flux or a potential needs no more
_PARAMETER = Name(weight_name(0))


def pick(items: Sequence[Item], rng: np.random.Generator) -> Item:
    """Return one of the items, drawn uniformly."""
    return items[int(rng.random() * len(items))]


def product_of(factors: Iterable[Factor]) -> Product:
    """Return the product of the factors, in canonical order."""
    return term(factors).factors


def named(*names: str) -> Product:
    """Return the product of the tokens with these names."""
    return product_of(Factor(Name(name)) for name in names)


def shape_of(product: Product) -> Shape:
    """Return the forms of a product's factors, without their constants."""
    return tuple([factor.form for factor in product])


def count_tokens(product: Product) -> int:
    """Return the number of tokens in a product.

    A power is one token, and so is the constant term.
    """
    return max(len(set(product)), 1)


def spatial_derivatives(discovery: Discovery, variable: str) -> list[str]:
    """Return the names of a variable's spatial derivatives, up to the highest order allowed.

    These are every order along each axis, and the mixed derivatives of a Laplacian and its square.
    """
    calculus, highest = discovery.calculus, discovery.space_order
    along = [(axis,) * order for order in range(1, highest + 1) for axis in calculus.space]
    along += [
        pair * k for k in (1, 2) if 2 * k <= highest for pair in combinations(calculus.space, 2)
    ]
    return [calculus.name(variable, *axes) for axes in along]


class Family(NamedTuple):
    """A family of tokens, with its weight in random draws and its highest power."""

    forms: list[Expr]
    weight: float
    power: int = 1


class Tokens(ABC):
    """A pool of tokens. A subclass says which derivatives it holds, and where they may stand."""

    derivative_weight = 1.0  # of the family of derivatives, beside 1 for the variables
    waves_of_variables = True

    def __init__(self, discovery: Discovery, field: Field) -> None:
        self.discovery, self.calculus = discovery, discovery.with_external
        self._varying = {
            name: [a for k, a in enumerate(field.axes) if np.ptp(field.arrays[name], axis=k).any()]
            for name in discovery.external
        }  # the axes along which each external variable does
        self.ranges: dict[Expr, tuple[float, float]] = {}  # of each form's parameter
        self.anchors = self._anchors()
        self._anchor_factors = [set(named(*names)) for names in self.anchors]
        self.plain, self.derivatives = self._names()
        rates = set(discovery.rates) - set(discovery.variables)
        self._other_rates = [set(named(*(rates - {rate}))) for rate in discovery.rates]
        families = [
            Family(list(map(Name, self.plain)), 1.0, discovery.vocabulary.power),
            Family(list(map(Name, self.derivatives)), self.derivative_weight),
            Family([Name(name) for name, _ in discovery.user_tokens], 0.5),
            *(Family(list(f), _FUNCTION_WEIGHT) for f in self._functions(field)),
        ]
        self.families = [family for family in families if family.forms]
        weights = np.cumsum([family.weight for family in self.families])
        self._shares = (weights / weights[-1]).tolist()

    @abstractmethod
    def _anchors(self) -> list[list[str]]:
        """Return for each variable the derivatives of which its equation must keep one."""

    @abstractmethod
    def _names(self) -> tuple[list[str], list[str]]:
        """Return the names that stand as plain factors, and those that are derivatives."""

    def token(self, rng: np.random.Generator) -> list[Factor]:
        """Return a random token, as one factor repeated to its power."""
        family = self.families[bisect_left(self._shares, rng.random())]
        form, constants = pick(family.forms, rng), []
        if form in self.ranges:
            low, high = self.ranges[form]
            share = rng.random()
            constants.append(low * (high / low) ** share if low > 0 else low + share * (high - low))
        power = 1
        while power < family.power and rng.random() < _HIGHER_POWER:
            power += 1
        return [Factor(form, tuple(constants))] * power

    def product(self, rng: np.random.Generator, anchor: str | None = None) -> Product:
        """Return a random term, which holds `anchor` if there is one."""
        most = self.discovery.evolution.factors
        if not anchor and rng.random() < _CONSTANT_TERM:
            return ()
        while True:
            drawn = int(rng.random() ** 1.5 * most) + (0 if anchor else 1)
            factors = [factor for _ in range(drawn) for factor in self.token(rng)]
            if self.admits(product := product_of([*(named(anchor) if anchor else ()), *factors])):
                return product

    def nudged(self, factor: Factor, rng: np.random.Generator) -> Factor:
        """Return the factor with its parameter moved by a Gaussian step, within its range."""
        low, high = self.ranges[factor.form]
        moved = factor.constants[0] + _PARAMETER_STEP * (high - low) * rng.normal()
        return Factor(factor.form, (min(max(moved, low), high),))

    def admits(self, product: Product) -> bool:
        """Whether a term keeps to the limits on its factors and their powers."""
        forms, discovery = shape_of(product), self.discovery
        return len(set(forms)) <= discovery.evolution.factors and all(
            forms.count(form) <= (discovery.vocabulary.power if isinstance(form, Name) else 1)
            for form in forms
        )

    def may_lead(self, product: Product, equation: int) -> bool:
        """Whether the other terms of this equation may be regressed against the term."""
        holds = not self._anchor_factors[equation].isdisjoint(product)
        return holds and self._other_rates[equation].isdisjoint(product)

    def may_join(self, product: Product, leader: Product, equation: int) -> bool:
        """Whether the term may stand in this equation beside its `leader`.

        Another variable's rate may not, since it would let two equations say the same thing.
        """
        return self._other_rates[equation].isdisjoint(product)

    def _functions(self, field: Field) -> Iterator[Iterator[Expr]]:
        """Yield the forms of each allowed family of functions, and record their `ranges`."""
        discovery = self.discovery
        families = discovery.vocabulary.families
        ranges = {
            n: ArgumentRange(n, field.arrays) for n in (*discovery.variables, *discovery.external)
        }
        varying = [name for name, extent in ranges.items() if extent.varies]

        def of_motifs(family: str) -> Iterator[Expr]:
            for motif, name in itertools.product(MOTIFS, varying):
                if not (motif.token and motif.family == family):
                    continue
                [form], starts = motif.forms((name,)), motif.starts_in((name,), ranges)
                if any(starts):
                    self.ranges[form] = min(starts)[0], max(starts)[0]
                if starts:
                    yield form

        def waves() -> Iterator[Expr]:
            for op, (axis, points) in itertools.product(("sin", "cos"), field.axes.items()):
                slowest = math.pi / np.ptp(points)
                fastest = slowest * max(2 * len(points) / _POINTS_PER_PERIOD, 4)
                form = call(op, call("*", _PARAMETER, Name(axis)))
                self.ranges[form] = discovery.evolution.frequencies or (
                    float(slowest),
                    float(fastest),
                )
                yield form
            yield from of_motifs("trigonometric") if self.waves_of_variables else ()

        # Unless the user lists them, the library alone tries a field's coordinates.
        presumed = field.space and discovery.vocabulary.autonomous
        special = {
            "trigonometric": waves(),
            "coordinates": map(Name, () if presumed else field.axes),
        }
        yield from (special.get(name) or of_motifs(name) for name in FAMILIES if name in families)


class ExplicitTokens(Tokens):
    """Tokens for equations whose time derivative stands alone, so none is a near-identity."""

    def _anchors(self) -> list[list[str]]:
        """Return each variable's rate, or in a steady field its spatial derivatives."""
        discovery = self.discovery
        each = zip(discovery.variables, discovery.orders, discovery.rates, strict=True)
        return [[rate] if order else spatial_derivatives(discovery, v) for v, order, rate in each]

    def _names(self) -> tuple[list[str], list[str]]:
        """Return the states and external variables, and the spatial derivatives."""
        discovery = self.discovery
        spatial = [n for v in discovery.variables for n in spatial_derivatives(discovery, v)]
        spatial += [
            self.calculus.name(name, *[axis] * order)
            for name, axes in self._varying.items()
            for order in range(1, min(discovery.space_order, _EXTERNAL_ORDER) + 1)
            for axis in axes
            if axis != TIME
        ]
        return [*discovery.states, *discovery.external], spatial

    def product(self, rng: np.random.Generator, anchor: str | None = None) -> Product:
        """Return a random term, or the `anchor` by itself."""
        return named(anchor) if anchor else super().product(rng)

    def admits(self, product: Product) -> bool:
        """Whether a term also has at most one function, and no product of high derivatives.

        Such a product is mostly noise, and no weak form can help it.
        """
        names = [form.name for form, _ in product if isinstance(form, Name)]
        orders = [self.calculus.order(n) for n in names if n in self.derivatives]
        return (
            super().admits(product)
            and (len(orders) < 2 or orders == [1, 1])
            and len(product) - len(names) <= 1
            and len(names) - len(orders) <= max(self.discovery.vocabulary.power, 3)
        )

    def may_lead(self, product: Product, equation: int) -> bool:
        """Whether the term is one of the equation's anchors by itself."""
        return len(product) == 1 and super().may_lead(product, equation)

    def may_join(self, product: Product, leader: Product, equation: int) -> bool:
        """Whether the term also leaves out the derivative that is solved for."""
        return set(leader).isdisjoint(product) and super().may_join(product, leader, equation)
