"""From the `model` section to a `Model`, with every name and expression checked."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from hode.core.config.document import Document, Key
from hode.core.config.doses import Schedule, resolve_dose
from hode.core.config.lags import with_lags_bounded
from hode.core.config.noise import resolve_noise
from hode.core.config.population import with_random_effects
from hode.core.config.schema import Config
from hode.core.config.scope import Scope, one_for_each_state
from hode.core.config.sections.model import Estimated, ModelSection
from hode.core.config.unknowns import resolve_candidates, resolve_unknown
from hode.core.config.written import WrittenModel
from hode.core.errors import InputError, suggestion
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr, Name, Number, delays_in, names
from hode.core.model.parameters import Estimate
from hode.core.model.system import TIME, Model, Quantity, initial_name

_INITIAL_RULE = "an initial value may use only parameters and columns"


@dataclass(frozen=True)
class ResolvedModel:
    """A checked model, with what is needed to read its data and to report it."""

    model: Model
    schedules: tuple[Schedule, ...] = ()
    columns: Mapping[str, Key] = field(default_factory=dict)  # undeclared names, and their place
    declared: tuple[str, ...] = ()
    written: WrittenModel | None = None  # where that differs from `model`
    derived: tuple[Quantity, ...] = ()
    candidates: Mapping[str, tuple[Expr, ...]] = field(default_factory=dict)  # by unknown


def resolve_model(
    document: Document, config: Config, to_fit: bool = True
) -> tuple[ResolvedModel, ResolvedModel]:
    """Return the model of the training data, and that of a held-out record.

    The two differ in the initial values of `data.validation.initial`. `to_fit` adds the checks that
    matter only for a fit.
    """
    section, data = config.model, config.data
    assert section is not None
    scope, states = _declare(document, section, bool(data.file)), list(section.equations)
    shared, per_experiment = _estimates(scope, section, data.has_experiments)
    free = [estimate.name for estimate in (*shared, *per_experiment)]
    fixed = []
    for name, value in section.parameters.items():
        if not isinstance(value, Estimated):
            rule = "a parameter is a constant (a formula belongs under definitions)"
            expr = scope.restricted(("model", "parameters", name), value, free, rule)
            if isinstance(expr, Number):
                fixed.append((name, expr.value))
    for name, text in section.definitions.items():
        scope.read(("model", "definitions", name), text)

    def start(key: Key, state: str, value: str | Estimated) -> Expr:
        if isinstance(value, Estimated):
            return Name(initial_name(state))
        return scope.restricted((*key, state), value, free, _INITIAL_RULE)

    measurable = [*states, *free, *section.inputs, *([] if TIME in scope.kinds else [TIME])]
    unknowns = [resolve_unknown(scope, *entry, measurable) for entry in section.unknown.items()]
    formulas = {name: formula for _, used in unknowns for name, formula in used.items()}
    order = dict.fromkeys([*states, *section.definitions, *section.inputs, TIME, *formulas])
    doses = [
        resolve_dose(scope, ("model", "doses", index), entry, states, free)
        for index, entry in enumerate(section.doses)
    ]
    model = Model(
        states=tuple(states),
        equations=tuple(
            scope.read(("model", "equations", s), text) for s, text in section.equations.items()
        ),
        initial=tuple(start(("model", "initial"), s, section.initial[s]) for s in states),
        observed=(observed := _observed(scope, section, measurable)),
        unknowns=tuple(unknown for unknown, _ in unknowns),
        arguments=tuple(Quantity(name, formulas[name]) for name in order if name in formulas),
        shared=tuple(shared),
        per_experiment=tuple(per_experiment),
        fixed=tuple(fixed),
        noise=resolve_noise(document, ("model", "noise"), section.noise, [*dict(observed)]),
        unit_coefficients=section.unit_coefficients,
        increments=section.increments,
        inputs=tuple(section.inputs),
        doses=tuple(dose for dose, _ in doses),
        solver=config.solver,
    )
    model = with_lags_bounded(scope, model, config.method)
    if to_fit:
        _check_reach(document, model, scope)
        _check_start(document, model)
    model = with_random_effects(document, config, model)
    rule = "a derived quantity may use only parameters and columns"
    derived = tuple(
        Quantity(name, scope.restricted(("model", "derived", name), text, free, rule))
        for name, text in section.derived.items()
    )
    candidates = {
        u.name: resolve_candidates(scope, u, section.unknown[u.name]) for u in model.unknowns
    }

    key = "data", "validation", "initial"
    held_out_initial = data.validation and data.validation.initial
    initial = dict(zip(states, model.initial, strict=True))
    for state, text in (held_out_initial or {}).items():
        if state not in states:
            cause = f"'{state}' has no equation. {suggestion(state, states)}"
            raise document.error((*key, state), cause)
        initial[state] = start(key, state, text)
    schedules = tuple(schedule for _, schedule in doses)
    written = WrittenModel.of_section(section, model, scope)
    entered = {name: laws for name, laws in candidates.items() if laws}
    resolved = ResolvedModel(model, schedules, written=written, derived=derived, candidates=entered)
    held_out = replace(resolved, model=replace(model, initial=tuple(initial.values())))
    return with_covariates(scope, resolved), with_covariates(scope, held_out)


def with_covariates(scope: Scope, resolved: ResolvedModel) -> ResolvedModel:
    """Return a model with the columns that its expressions use as its covariates."""
    model, schedules = resolved.model, resolved.schedules
    named = *model.observed, *model.arguments, *resolved.derived
    formulas: Iterable[Expr] = (
        *model.equations,
        *model.initial,
        *(formula for _, formula in named),
        *(formula for dose in model.doses for formula in (dose.factor, dose.lag)),
        *(formula for schedule in schedules for formula in schedule.formulas),
    )
    used = {name for formula in formulas for name in names(formula)}
    model = replace(model, covariates=tuple(name for name in scope.columns if name in used))
    return replace(resolved, model=model, columns=scope.columns, declared=tuple(scope.kinds))


def _estimates(
    scope: Scope, section: ModelSection, several: bool
) -> tuple[list[Estimate], list[Estimate]]:
    """Return the shared estimates, and the per-experiment ones.

    `several` says whether the data have a column of experiments.
    """
    document, states = scope.document, list(section.equations)
    one_for_each_state(document, ("model", "initial"), section.initial, states)
    entries = [("parameters", name, name, value) for name, value in section.parameters.items()]
    entries += [("initial", state, initial_name(state), section.initial[state]) for state in states]
    shared: list[Estimate] = []
    per_experiment: list[Estimate] = []
    for part, written, name, value in entries:
        if isinstance(value, Estimated):
            key = ("model", part, written)
            if value.per_experiment and not several:
                cause = "it needs data.experiment, the column that tells experiments apart"
                raise document.error((*key, "per_experiment"), cause)
            each = part == "initial" if value.per_experiment is None else value.per_experiment
            block = per_experiment if each and several else shared
            block.append(_estimate(scope, key, name, value))
    return shared, per_experiment


def _declare(document: Document, section: ModelSection, with_columns: bool) -> Scope:
    """Return the scope of the names that the `model` section declares."""
    scope = Scope(document, with_columns)
    scope.declare(("model", "equations"), section.equations, "a state")
    scope.declare(("model", "parameters"), section.parameters, "a parameter")
    scope.declare(("model", "definitions"), section.definitions, "a definition")
    scope.declare(("model", "derived"), section.derived, "a derived quantity")
    scope.declare(("model", "unknown"), section.unknown, "an unknown")
    scope.declare(("model", "inputs"), section.inputs, "an input")
    for name, value in section.parameters.items():
        if not isinstance(value, Estimated):
            scope.alias(("model", "parameters", name), value)
    for name, text in section.definitions.items():
        scope.alias(("model", "definitions", name), text)
    for name, text in section.derived.items():
        scope.alias(("model", "derived", name), text)
    return scope


def _estimate(scope: Scope, key: Key, name: str, value: Estimated) -> Estimate:
    """Return one estimate, with its guess checked against its bounds."""
    guess = scope.constant((*key, "guess"), value.guess)
    lower = -math.inf if value.min is None else scope.constant((*key, "min"), value.min)
    upper = math.inf if value.max is None else scope.constant((*key, "max"), value.max)
    if lower >= upper:
        raise scope.document.error(key, f"min ({lower:g}) must be below max ({upper:g})")
    if not lower <= guess <= upper:
        raise scope.document.error(key, f"the guess ({guess:g}) lies outside min and max")
    return Estimate(name, guess, lower, upper)


def _observed(scope: Scope, section: ModelSection, allowed: list[str]) -> tuple[Quantity, ...]:
    """Return the observed quantities, each with its formula."""
    key, observe = ("model", "observe"), section.observe
    if not observe:
        raise scope.document.error(key, "name at least one measured quantity")
    if isinstance(observe, list):
        choices = [*section.equations, *section.definitions]
        for name in observe:
            if name not in choices:
                cause = f"'{name}' is not a state. {suggestion(name, choices)}"
                raise scope.document.error(key, cause)
            if observe.count(name) > 1:
                raise scope.document.error(key, f"'{name}' is listed twice")
    rule = "an observed formula may not hold an unknown"
    quantities = []
    for name, text in section.observed.items():
        formula = scope.restricted((*key, name), text, allowed, rule)
        if name in section.equations and (formula != Name(name) or name in section.increments):
            cause = f"'{name}' is a state, so a formula needs another name"
            raise scope.document.error((*key, name), cause)
        if name in section.increments and delays_in([formula]):
            raise scope.document.error((*key, name), "an increment cannot hold a delayed input")
        quantities.append(Quantity(name, formula))
    return tuple(quantities)


def _check_reach(document: Document, model: Model, scope: Scope) -> None:
    """Check that every unknown and estimate can affect a measurement.

    The answer for one that cannot would be arbitrary.
    """
    by_state = zip(model.states, model.equations, model.initial, strict=True)
    uses = {state: names(equation) + names(initial) for state, equation, initial in by_state}
    for state, factor, lag in model.doses:
        uses[state] += names(factor) + names(lag)
    formulas = dict(model.arguments)
    uses |= {u.name: [n for a in u.arguments for n in names(formulas[a])] for u in model.unknowns}
    reached = {name for quantity in model.observed for name in names(quantity.formula)}
    while more := {name for user in reached for name in uses.get(user, [])} - reached:
        reached |= more
    cause = "nothing that is observed depends on it, so the data cannot determine it"

    def refuse(key: Key, name: str) -> InputError:
        # A misspelt name passes for a column, and leaves the intended one unused.
        for typed, place in scope.columns.items():
            if meant := get_close_matches(typed, scope.kinds, n=1):
                hint = f"'{typed}' is not declared. Did you mean '{meant[0]}'?"
                return document.error(place, f"{hint} As it is, no measurement depends on {name}")
        return document.error(("model", *key), cause)

    for unknown in model.unknowns:
        if unknown.name not in reached:
            raise refuse(("unknown", unknown.name), unknown.name)
    for estimate in model.estimated:
        if estimate.name not in reached:
            key = ("initial", estimate.state) if estimate.state else ("parameters", estimate.name)
            raise refuse(key, estimate.name)


def _check_start(document: Document, model: Model) -> None:
    """Check that the initial values are finite at the guesses."""
    guesses = {estimate.name: estimate.guess for estimate in model.estimated}
    for state, initial in zip(model.states, model.initial, strict=True):
        if set(names(initial)) <= set(guesses) and not math.isfinite(evaluate(initial, guesses)):
            raise document.error(("model", "initial", state), "it is undefined at the guesses")
