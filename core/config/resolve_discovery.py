"""From the `discover` section to a `Discovery`, and to the model whose every rate is unknown."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hode.core.config.calculus import DerivativeNames
from hode.core.config.discovery import (
    COMPLEX_PARTS,
    Differentiation,
    Discovery,
    Edge,
    EvolutionSettings,
)
from hode.core.config.document import Document, Key
from hode.core.config.noise import resolve_noise
from hode.core.config.schema import Config
from hode.core.config.scope import Scope
from hode.core.config.sections.stages import MOST_ORDER, DiscoverSection
from hode.core.config.unknowns import (
    SIGNS,
    allowed_operators,
    read_candidates,
    read_motif,
    token_name,
    vanishing,
)
from hode.core.errors import suggestion
from hode.core.expression.parse import NAME
from hode.core.expression.tree import FUNCTIONS, Expr, Name, Number, call, names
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

_MOST_HIDDEN = 2
_FOR_FIELDS = ("polynomial", "trigonometric", "coordinates")


def resolve_discovery(document: Document, config: Config) -> Discovery:
    """Return the checked `discover` section."""
    section, space = config.discover, tuple(config.data.space)
    assert section is not None
    scope, calculus = Scope(document), DerivativeNames(tuple(section.variables), space)
    scope.kinds[TIME] = "the time"
    scope.declare(("data", "space"), space, "a coordinate")
    scope.declare(("discover", "variables"), section.variables, "a variable")
    scope.declare(("discover", "external"), section.external, "an external variable")
    automatic = section.hidden == ["automatic"]
    hidden = () if automatic else tuple(section.hidden)
    scope.declare(("discover", "hidden"), hidden, "a hidden state")
    check_spelling(
        document, calculus._replace(variables=(*section.variables, *hidden)), section.external
    )
    for name in set(hidden) & set(config.truth.equations if config.truth else ()):
        cause = f"its coordinate is free, so it need not be the {name} of truth; name it otherwise"
        raise document.error(("discover", "hidden"), cause)
    unused = tuple(name for k in range(1, 50) if (name := f"h{k}") not in scope.kinds)
    orders = _orders(document, section)
    scope.calculus = calculus._replace(variables=(*section.variables, *section.external))
    families, user_tokens, own_motifs = _tokens(scope, section, orders)
    if section.tokens is None:
        families = [*(_FOR_FIELDS if space else FAMILIES)]
        user_tokens += _moduli(section.variables) if space else []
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
    _require_default_on_a_table(document, config, own_motifs)
    vocabulary = Vocabulary(tuple(families), power, tuple(q.name for q in user_tokens))
    if section.operators is not None:
        operators = allowed_operators(
            document, ("discover", "operators"), section.operators, families
        )
        vocabulary = vocabulary._replace(operators=operators)
    interpolation = by_name(
        document,
        ("discover", "interpolation"),
        section.interpolation,
        section.external,
        "an external variable",
    )
    config_edges(document, config)
    discovery = Discovery(
        calculus,
        orders,
        section.space_order,
        tuple(section.external),
        _measured(document, calculus, section.measured),
        vocabulary._replace(own_motifs=own_motifs, autonomous=section.tokens is None),
        tuple(user_tokens),
        Differentiation(*(settings[key] for key in Differentiation._fields)),
        EvolutionSettings(*(settings[key] for key in EvolutionSettings._fields)),
        section.rounds,
        section.time_limit,
        tuple(interpolation.items()),
        hidden,
        unused[:_MOST_HIDDEN] if automatic else (),
    )
    known = _right_sides(document, "known", {v: [x] for v, x in section.known.items()}, discovery)
    return replace(discovery, known=tuple(Quantity(rate, tree) for rate, [tree] in known.items()))


def _moduli(variables: Sequence[str]) -> list[Quantity]:
    """Return the squared modulus of each complex field, as a token."""
    stems = (name.removesuffix(f"_{COMPLEX_PARTS[0]}") for name in variables)
    pairs = ([f"{stem}_{part}" for part in COMPLEX_PARTS] for stem in stems)
    sums = [call("+", *(call("**", Name(n), 2) for n in x)) for x in pairs if {*x} <= {*variables}]
    return [Quantity(token_name(formula), formula) for formula in sums]


def _require_default_on_a_table(
    document: Document, config: Config, own_motifs: Sequence[Expr]
) -> None:
    """Check that no setting is given which the search of fields or of the paper would ignore."""
    section, space = config.discover, config.data.space
    for key in ("hidden", "never", "zero_when", "operators", "interpolation"):
        if getattr(section, key) not in (None, [], {}) and (space or config.method != "default"):
            raise document.error(("discover", key), "this is for ODEs under the default method")
    if section and section.known and not (space and config.method == "default"):
        hint = "" if space else "; for ODEs, write them under model, with an unknown for the rest"
        cause = f"known terms are for fields under the default method{hint}"
        raise document.error(("discover", "known"), cause)
    if own_motifs and config.method != "default":
        raise document.error(("discover", "tokens"), "free constants need the default method")
    for name in (name for motif in own_motifs for name in names(motif) if space):
        if (
            section
            and name[0] != "#"
            and name not in (*section.variables, *section.external, *space, TIME)
        ):
            cause = f"in a field, a token with free constants may not hold the derivative {name}"
            raise document.error(("discover", "tokens"), cause)


def by_name(
    document: Document, key: Key, setting: Any, among: Sequence[str], kind: str = "a variable"
) -> dict[str, Any]:
    """Return a setting that is given for all of some names, or by name, as a mapping."""
    if not isinstance(setting, dict):
        return {} if setting is None else dict.fromkeys(among, setting)
    for name in setting:
        if name not in among:
            cause = f"'{name}' is not {kind}. {suggestion(name, among)}"
            raise document.error((*key, name), cause)
    return setting


def config_edges(document: Document, config: Config) -> dict[str, Edge]:
    """Return the kind of edge for each axis that `extrapolate.boundary` names."""
    key = "extrapolate", "boundary"
    return by_name(document, key, config.extrapolate.boundary, config.data.space, "a coordinate")


def unknown_model(document: Document, discovery: Discovery, config: Config) -> Model:
    """Return the ODE model in which each variable's highest derivative is an unknown.

    Every initial value is estimated.
    """
    section = config.discover
    assert section is not None
    measured, discovery = (*discovery.variables, *discovery.measured), discovery.whole
    states = discovery.states
    timed = [TIME] if _is_timed(discovery.vocabulary) else []
    plain = [Quantity(name, Name(name)) for name in (*states, *discovery.external, *timed)]
    arguments = (*plain, *discovery.user_tokens)
    observed = [s for s in states if s in measured]
    starts = tuple(Estimate(initial_name(state), 0.0) for state in states)
    return Model(
        states=states,
        equations=tuple(Name(discovery.rate_of(state)) for state in states),
        initial=tuple(Name(initial_name(state)) for state in states),
        observed=tuple(Quantity(state, Name(state)) for state in observed),
        unknowns=tuple(_unknowns(document, section, discovery, dict(arguments))),
        arguments=arguments,
        noise=resolve_noise(document, ("discover", "noise"), section.noise, observed),
        unit_coefficients=section.unit_coefficients,
        shared=() if config.data.has_experiments else starts,
        per_experiment=starts if config.data.has_experiments else (),
        inputs=discovery.external,
        solver=config.solver,
    )


def _is_timed(vocabulary: Vocabulary) -> bool:
    """Whether the time may stand in a law."""
    own = any(TIME in names(motif) for motif in vocabulary.own_motifs)
    return own or not {"trigonometric", "switches", "coordinates"}.isdisjoint(vocabulary.families)


def _unknowns(
    document: Document, section: DiscoverSection, discovery: Discovery, arguments: dict[str, Expr]
) -> Iterator[Unknown]:
    """Yield each variable's rate as an unknown, with the rules that the user states for it."""
    signs = by_name(document, ("discover", "never"), section.never, section.variables)
    zeros = by_name(document, ("discover", "zero_when"), section.zero_when, section.variables)
    # The zero of a hidden state means nothing until its coordinate is chosen.
    hidden = set(discovery.variables) - set(section.variables)
    known = {name: formula for name, formula in arguments.items() if name not in hidden}
    for variable, rate in zip(discovery.variables, discovery.rates, strict=True):
        groups = vanishing(document, ("discover", "zero_when"), zeros.get(variable, ()), known)
        vocabulary = discovery.vocabulary._replace(zeros=groups)
        yield Unknown(rate, tuple(arguments), vocabulary, SIGNS[signs.get(variable)])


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
    orders = by_name(document, ("discover", "time_order"), section.time_order, section.variables)
    return tuple(orders.get(name, 1) for name in section.variables)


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
) -> tuple[list[str], list[Quantity], tuple[Expr, ...]]:
    """Return the listed families of tokens, the user's tokens, and those with free constants."""
    families, user_tokens, own_motifs = [], [], []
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
        motif = read_motif(scope, key, text, scope.read)
        formula = motif or scope.read(key, text)
        if not names(formula):
            raise scope.document.error(key, "a constant term is always among the candidates")
        if hidden := set(names(formula)) & set(section.hidden):
            cause = f"a token may not hold {hidden.pop()}, whose coordinate is yet to be found"
            raise scope.document.error(key, cause)
        highest = dict(zip(section.variables, orders, strict=True))
        for name in names(formula):
            found = scope.calculus.split(name)
            if found and len(found.along) > MOST_ORDER:
                raise scope.document.error(key, f"{name} is of an order above {MOST_ORDER}")
            if found and found.along.count(TIME) >= highest.get(found.variable, 1):
                cause = f"a token may not hold {name}, since equations are solved for the highest"
                raise scope.document.error(key, f"{cause} time derivatives")
        state = isinstance(formula, Name) and scope.calculus.split(formula.name)
        if motif:
            own_motifs.append(motif)
        elif not state or set(state.along) - {TIME}:
            user_tokens.append(Quantity(token_name(formula), formula))
    return families, list(dict.fromkeys(user_tokens)), tuple(own_motifs)


def discovery_candidates(
    document: Document, section: DiscoverSection, discovery: Discovery
) -> dict[str, tuple[Expr, ...]]:
    """Return the user's candidates, by the derivative that each is the right-hand side of."""
    return _right_sides(document, "candidates", section.candidates, discovery)


def _right_sides(
    document: Document, part: str, listed: Mapping[str, Sequence[str]], discovery: Discovery
) -> dict[str, tuple[Expr, ...]]:
    """Return what a key lists for each variable, by the derivative that it is solved for."""
    calculus = discovery.with_external
    timeless = not calculus.space and not _is_timed(discovery.vocabulary)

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
    for variable, texts in listed.items():
        key = "discover", part, variable
        if variable not in rates:
            raise document.error(key, f"it is not a variable. {suggestion(variable, rates)}")
        found[rates[variable]] = read_candidates(document, key, texts, meaning)
    return found
