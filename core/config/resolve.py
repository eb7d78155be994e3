"""From the `model` section to a `Model`, with every name and expression checked."""

import math

from hode.core.config.document import Document, Key
from hode.core.config.model import TIME, Estimate, Model, Quantity, Unknown, initial_name
from hode.core.config.schema import Estimated, ModelSection
from hode.core.config.scope import Scope, one_for_each_state
from hode.core.errors import suggestion
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr, Name, Number, names


def resolve_model(document: Document, section: ModelSection) -> Model:
    scope = _declare(document, section)
    states = list(section.equations)
    estimates = [
        _estimate(scope, ("model", "parameters", name), name, value)
        for name, value in section.parameters.items()
        if isinstance(value, Estimated)
    ]
    free = [estimate.name for estimate in estimates]
    fixed = []
    for name, value in section.parameters.items():
        if not isinstance(value, Estimated):
            rule = "a parameter is a constant (a formula belongs under definitions)"
            expr = scope.restricted(("model", "parameters", name), value, free, rule)
            fixed += [(name, expr.value)] if isinstance(expr, Number) else []
    for name, text in section.definitions.items():
        scope.read(("model", "definitions", name), text)

    one_for_each_state(document, ("model", "initial"), section.initial, states)
    initial: list[Expr] = []
    for state in states:
        key, value = ("model", "initial", state), section.initial[state]
        if isinstance(value, Estimated):
            estimates.append(_estimate(scope, key, initial_name(state), value))
            initial.append(Name(initial_name(state)))
        else:
            rule = "an initial value may use only parameters"
            initial.append(scope.restricted(key, value, free, rule))

    measurable = [*states, *free, *([] if TIME in scope.kinds else [TIME])]
    model = Model(
        states=tuple(states),
        equations=tuple(
            scope.read(("model", "equations", s), text) for s, text in section.equations.items()
        ),
        initial=tuple(initial),
        observed=_observed(scope, section, measurable),
        unknowns=tuple(Unknown(n, tuple(dict.fromkeys(a))) for n, a in section.unknown.items()),
        arguments=_arguments(scope, section, measurable),
        estimates=tuple(estimates),
        fixed=tuple(fixed),
        noise=section.noise,
    )
    _check_reach(document, model)
    _check_start(document, model)
    return model


def _declare(document: Document, section: ModelSection) -> Scope:
    scope = Scope(document)
    scope.declare(("model", "equations"), section.equations, "a state")
    scope.declare(("model", "parameters"), section.parameters, "a parameter")
    scope.declare(("model", "definitions"), section.definitions, "a definition")
    scope.declare(("model", "unknown"), section.unknown, "an unknown")
    for name, value in section.parameters.items():
        if not isinstance(value, Estimated):
            scope.alias(("model", "parameters", name), value)
    for name, text in section.definitions.items():
        scope.alias(("model", "definitions", name), text)
    return scope


def _estimate(scope: Scope, key: Key, name: str, value: Estimated) -> Estimate:
    guess = scope.constant((*key, "guess"), value.guess)
    lower = -math.inf if value.min is None else scope.constant((*key, "min"), value.min)
    upper = math.inf if value.max is None else scope.constant((*key, "max"), value.max)
    if lower >= upper:
        raise scope.document.error(key, f"min ({lower:g}) must be below max ({upper:g})")
    if not lower <= guess <= upper:
        raise scope.document.error(key, f"the guess ({guess:g}) lies outside min and max")
    return Estimate(name, guess, lower, upper)


def _observed(scope: Scope, section: ModelSection, allowed: list[str]) -> tuple[Quantity, ...]:
    key, observe = ("model", "observe"), section.observe
    if not observe:
        raise scope.document.error(key, "name at least one measured quantity")
    if isinstance(observe, list):
        choices = [*section.equations, *section.definitions]
        for name in observe:
            if name not in choices:
                raise scope.document.error(
                    key, f"'{name}' is not a state. {suggestion(name, choices)}"
                )
            if observe.count(name) > 1:
                raise scope.document.error(key, f"'{name}' is listed twice")
        observe = {name: name for name in observe}
    rule = "an observed formula may use only states, parameters and the time"
    quantities = []
    for name, text in observe.items():
        formula = scope.restricted((*key, name), text, allowed, rule)
        if name in section.equations and formula != Name(name):
            cause = f"'{name}' is a state, so a formula needs another name"
            raise scope.document.error((*key, name), cause)
        quantities.append(Quantity(name, formula))
    return tuple(quantities)


def _arguments(scope: Scope, section: ModelSection, allowed: list[str]) -> tuple[Quantity, ...]:
    choices = [*section.equations, *section.definitions, *([] if TIME in scope.kinds else [TIME])]
    rule = "an unknown may not depend on an unknown"
    arguments = {}
    for unknown, listed in section.unknown.items():
        key = ("model", "unknown", unknown)
        for name in listed:
            if name not in choices:
                cause = f"'{name}' is not a state, a definition or the time"
                raise scope.document.error(key, f"{cause}. {suggestion(name, choices)}")
            arguments[name] = scope.restricted(key, name, allowed, rule)
    return tuple(Quantity(name, arguments[name]) for name in choices if name in arguments)


def _check_reach(document: Document, model: Model) -> None:
    """Refuse to learn what cannot affect any measurement: the answer would be arbitrary."""
    uses = {
        state: names(equation) + names(initial)
        for state, equation, initial in zip(
            model.states, model.equations, model.initial, strict=True
        )
    }
    formulas = dict(model.arguments)
    uses |= {u.name: [n for a in u.arguments for n in names(formulas[a])] for u in model.unknowns}
    reached = {name for quantity in model.observed for name in names(quantity.formula)}
    while more := {name for user in reached for name in uses.get(user, [])} - reached:
        reached |= more
    cause = "nothing that is observed depends on it, so the data cannot determine it"
    for unknown in model.unknowns:
        if unknown.name not in reached:
            raise document.error(("model", "unknown", unknown.name), cause)
    for estimate in model.estimates:
        if estimate.name not in reached:
            key = ("initial", estimate.state) if estimate.state else ("parameters", estimate.name)
            raise document.error(("model", *key), cause)


def _check_start(document: Document, model: Model) -> None:
    guesses = {estimate.name: estimate.guess for estimate in model.estimates}
    for state, initial in zip(model.states, model.initial, strict=True):
        if not math.isfinite(evaluate(initial, guesses)):
            raise document.error(("model", "initial", state), "it is undefined at the guesses")
