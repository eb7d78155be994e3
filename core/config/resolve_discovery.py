"""From the `discover` section to a `Discovery`, and to the model whose every rate is unknown."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hode.core.config.calculus import DerivativeNames
from hode.core.config.discovery import Differentiation, Discovery, EvolutionSettings
from hode.core.config.document import Document, Key
from hode.core.config.noise import resolve_noise
from hode.core.config.schema import Config
from hode.core.config.scope import Scope
from hode.core.config.sections.stages import MOST_ORDER, DiscoverSection
from hode.core.config.unknowns import read_candidates, token_name
from hode.core.errors import suggestion
from hode.core.expression.parse import NAME
from hode.core.expression.tree import FUNCTIONS, Expr, Name, Number, names
from hode.core.model.parameters import Estimate
from hode.core.model.system import (
    FAMILIES,
    TIME,
    Model,
    Quantity,
    Unknown,
    Vocabulary,
    initial_name,
)

_FOR_FIELDS = ("polynomial", "trigonometric")


def resolve_discovery(document: Document, config: Config) -> Discovery:
    """Return the checked `discover` section."""
    section, space = config.discover, tuple(config.data.space)
    assert section is not None
    scope, calculus = Scope(document), DerivativeNames(tuple(section.variables), space)
    scope.kinds[TIME] = "the time"
    scope.declare(("data", "space"), space, "a coordinate")
    scope.declare(("discover", "variables"), section.variables, "a variable")
    scope.declare(("discover", "external"), section.external, "an external variable")
    check_spelling(document, calculus, section.external)
    orders = _orders(document, section)
    scope.calculus = calculus._replace(variables=(*section.variables, *section.external))
    families, user_tokens = _tokens(scope, section, orders)
    if section.tokens is None:
        families = [*(_FOR_FIELDS if space else FAMILIES)]
    power = ("polynomial" in families and section.power) or 1
    settings = section.model_dump()
    for key in ("sparsity", "frequencies"):
        settings[key] = settings[key] and tuple(settings[key])
        if settings[key] and settings[key][0] > settings[key][1]:
            raise document.error(("discover", key), "expected [least, most]")
    highest = max(*orders, section.space_order if space else 0)
    if section.derivatives == "polynomial" and section.window <= highest:
        cause = f"a derivative of order {highest} needs more than {highest} points"
        raise document.error(("discover", "window"), cause)
    if section.error == "solution" and config.data.has_experiments:
        raise document.error(("discover", "error"), "solution is for one experiment; use residual")
    return Discovery(
        calculus,
        orders,
        section.space_order,
        tuple(section.external),
        _measured(document, calculus, section.measured),
        Vocabulary(tuple(families), power, tuple(q.name for q in user_tokens), autonomous=section.tokens is None),
        tuple(user_tokens),
        Differentiation(*(settings[key] for key in Differentiation._fields)),
        EvolutionSettings(*(settings[key] for key in EvolutionSettings._fields)),
        section.rounds,
        section.time_limit,
    )


def unknown_model(document: Document, discovery: Discovery, config: Config) -> Model:
    """Return the ODE model in which each variable's highest derivative is an unknown.

    Every initial value is estimated.
    """
    section = config.discover
    assert section is not None
    states, families = discovery.states, discovery.vocabulary.families
    timed = [TIME] if "trigonometric" in families or "coordinates" in families else []
    plain = [Quantity(name, Name(name)) for name in (*states, *discovery.external, *timed)]
    arguments = (*plain, *discovery.user_tokens)
    observed = [s for s in states if s in (*discovery.variables, *discovery.measured)]
    starts = tuple(Estimate(initial_name(state), 0.0) for state in states)
    listed = tuple(dict(arguments))
    return Model(
        states=states,
        equations=tuple(Name(discovery.rate_of(state)) for state in states),
        initial=tuple(Name(initial_name(state)) for state in states),
        observed=tuple(Quantity(state, Name(state)) for state in observed),
        unknowns=tuple(Unknown(rate, listed, discovery.vocabulary) for rate in discovery.rates),
        arguments=arguments,
        noise=resolve_noise(document, ("discover", "noise"), section.noise, observed),
        unit_coefficients=section.unit_coefficients,
        shared=() if config.data.has_experiments else starts,
        per_experiment=starts if config.data.has_experiments else (),
        inputs=discovery.external,
        solver=config.solver,
    )


def with_initial(document: Document, model: Model, constants: Mapping[str, str]) -> Model:
    """Return the model with the constants of `data.validation.initial` as initial values."""
    key = "data", "validation", "initial"
    initial = dict(zip(model.states, model.initial, strict=True))
    for state, text in constants.items():
        if state not in initial:
            raise document.error((*key, state), f"it is not a state. {suggestion(state, initial)}")
        initial[state] = Number(Scope(document).constant((*key, state), text))
    return replace(model, initial=tuple(initial.values()))


def check_spelling(
    document: Document, calculus: DerivativeNames, external: Sequence[str] = ()
) -> None:
    """Check that no name of an axis or a variable can also be read as a derivative."""
    for axis in calculus.space:
        others = DerivativeNames(("u",), tuple(other for other in calculus.space if other != axis))
        if others.split(f"u_{axis}"):
            cause = f"a derivative along '{axis}' would read as one along the other axes"
            raise document.error(("data", "space"), f"{cause}; rename it with data.columns")
    for name in (*calculus.variables, *external):
        others = calculus._replace(variables=tuple(v for v in calculus.variables if v != name))
        if found := others.split(name):
            raise document.error(
                ("discover", "external" if name in external else "variables"),
                f"'{name}' is a derivative of '{found.variable}'. If it was measured, list it "
                "under discover.measured; for a second-order equation, set discover.time_order",
            )


def _orders(document: Document, section: DiscoverSection) -> tuple[int, ...]:
    """Return the order in time of each variable's equation."""
    if isinstance(section.time_order, int):
        return (section.time_order,) * len(section.variables)
    for name in section.time_order:
        if name not in section.variables:
            cause = f"'{name}' is not a variable. {suggestion(name, section.variables)}"
            raise document.error(("discover", "time_order", name), cause)
    return tuple(section.time_order.get(name, 1) for name in section.variables)


def _measured(
    document: Document, calculus: DerivativeNames, listed: Sequence[str]
) -> tuple[str, ...]:
    """Return the distinct measured derivatives, which must be spelled in the standard way."""
    for name in listed:
        found = calculus.split(name)
        if not (found and found.along and name == calculus.name(found.variable, *found.along)):
            example = calculus.name(calculus.variables[0], *calculus.axes)
            cause = f"'{name}' is not a derivative of a variable, spelled like {example}"
            raise document.error(("discover", "measured"), cause)
    return tuple(dict.fromkeys(listed))


def _tokens(
    scope: Scope, section: DiscoverSection, orders: tuple[int, ...]
) -> tuple[list[str], list[Quantity]]:
    """Return the listed families of tokens, and the user's tokens."""
    families, user_tokens = [], []
    for index, text in enumerate(section.tokens or []):
        key: Key = ("discover", "tokens", index)
        if text in FAMILIES:
            families.append(text)
            continue
        assert scope.calculus is not None
        if NAME.fullmatch(text) and text not in scope.kinds and not scope.calculus.split(text):
            hint = f"A token is a whole expression, such as {text}({section.variables[0]})."
            hint = hint if text in FUNCTIONS else suggestion(text, FAMILIES)
            raise scope.document.error(key, f"'{text}' is not a family of tokens. {hint}")
        formula = scope.read(key, text)
        if not names(formula):
            raise scope.document.error(key, "a constant term is always among the candidates")
        highest = dict(zip(section.variables, orders, strict=True))
        for name in names(formula):
            found = scope.calculus.split(name)
            if found and len(found.along) > MOST_ORDER:
                raise scope.document.error(key, f"{name} is of an order above {MOST_ORDER}")
            if found and found.along.count(TIME) >= highest.get(found.variable, 1):
                cause = f"a token may not hold {name}, since equations are solved for the highest"
                raise scope.document.error(key, f"{cause} time derivatives")
        state = isinstance(formula, Name) and scope.calculus.split(formula.name)
        if not state or set(state.along) - {TIME}:
            user_tokens.append(Quantity(token_name(formula), formula))
    return families, list(dict.fromkeys(user_tokens))


def discovery_candidates(
    document: Document, section: DiscoverSection, discovery: Discovery
) -> dict[str, tuple[Expr, ...]]:
    """Return the user's candidates, by the derivative that each is the right-hand side of."""
    calculus = discovery.calculus._replace(variables=(*discovery.variables, *discovery.external))
    families = discovery.vocabulary.families
    timeless = not calculus.space and {"trigonometric", "coordinates"}.isdisjoint(families)

    def meaning(key: Key, name: str) -> Expr:
        if name == TIME and timeless:
            raise document.error(key, "it uses t, so add coordinates to discover.tokens")
        if not (found := calculus.split(name)):
            return Number(math.pi) if name == "pi" else Name(name)
        spelt = calculus.name(found.variable, *found.along)
        if calculus.in_space(spelt)[0] not in (*discovery.states, *discovery.external):
            raise document.error(key, f"a right-hand side may not hold {name}")
        return Name(spelt)

    rates, found = dict(zip(discovery.variables, discovery.rates, strict=True)), {}
    for variable, texts in section.candidates.items():
        key = "discover", "candidates", variable
        if variable not in rates:
            raise document.error(key, f"it is not a variable. {suggestion(variable, rates)}")
        found[rates[variable]] = read_candidates(document, key, texts, meaning)
    return found
