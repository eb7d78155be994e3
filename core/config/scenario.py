"""From a scenario to the study that differs from a fitted one in just those points."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from hode.core.config.document import Document, Key
from hode.core.config.doses import resolve_dose
from hode.core.config.files import locate
from hode.core.config.lags import negative_lag
from hode.core.config.load import Study
from hode.core.config.resolve import ResolvedModel, resolve_model, with_covariates
from hode.core.config.resolve_discovery import with_initial
from hode.core.config.schema import validate
from hode.core.config.scope import Scope
from hode.core.config.sections.data import ValidationSection
from hode.core.config.sections.model import Estimated
from hode.core.config.sections.scenario import ScenarioSection
from hode.core.errors import suggestion
from hode.core.expression.tree import Expr, Name, Number, substitute, with_subtrees
from hode.core.model.system import Dose, Model, Quantity

_MOVED: dict[Key, Key] = {
    ("model", "doses"): ("doses",),
    ("model", "parameters"): ("parameters",),
    ("model", "start"): ("time", "start"),
    ("data", "validation"): (),
}


class Scenario(NamedTuple):
    """A checked scenario."""

    section: ScenarioSection
    study: Study  # with the scenario's document, model and keys of `data`
    estimates: Mapping[str, float]  # in place of the fitted values
    resets: Mapping[str, float]  # states that take these values at `time.start`

    @property
    def continues_the_fit(self) -> bool:
        """Whether it changes nothing but the times, and so is the forecast."""
        return not self.section.model_fields_set - {"time", "alternative"}


def resolve_scenario(fitted: Study, document: Document) -> Scenario:
    """Return the scenario of a document, for a fitted study."""
    section, document = validate(document, ScenarioSection), replace(document, moved=_MOVED)
    config, model = fitted.config, fitted.model
    if section.boundary:
        raise document.error(("boundary",), "this is for fields")
    values = {
        name: Scope(document).constant(("parameters", name), text)
        for name, text in section.parameters.items()
    }
    declared = config.model.parameters if config.model else {}
    estimates = {n: x for n, x in values.items() if isinstance(declared.get(n), Estimated)}
    fixed = {n: repr(x) for n, x in values.items() if n in declared and n not in estimates}
    file = section.data.file or config.data.file
    initial, resets = (
        ({}, _resets(document, model, section)) if section.time.start else (section.initial, {})
    )
    if config.model:
        doses = config.model.doses if section.doses is None else section.doses
        changed = config.model.model_copy(update={"parameters": declared | fixed, "doses": doses})
        start = ValidationSection(initial=initial)
        data = config.data.model_copy(update={"validation": start, "file": file})
        config = config.model_copy(update={"model": changed, "data": data})
        _, source = resolve_model(document, config, to_fit=False)
    else:
        started = with_initial(document, model, initial)
        source = _of_discovery(document, started, section, bool(file))
    if len(source.model.arguments) != len(model.arguments):
        cause = "with these values, two of an unknown's tokens are one"
        raise document.error(("parameters",), cause)
    exogenous = *source.model.covariates, *source.model.inputs
    for name in values:
        if name not in (*declared, *exogenous):
            hint = suggestion(name, [*declared, *exogenous])
            cause = f"it is no parameter, covariate or input. {hint}"
            raise document.error(("parameters", name), cause)
    for delay in source.model.delays:
        if cause_of_lag := negative_lag(delay.lag, values):
            raise document.error(("parameters",) if values else ("doses",), cause_of_lag)
    keys = {name: value for name, value in section.data if value is not None}
    own = locate(document, ("data", "file"), document.path.parent, section.data.file)
    unsplit = {"train": None} if own else {}  # the fitted table's window still excuses its flaws
    data = config.data.model_copy(update=keys | unsplit | {"validation": None})
    study = replace(
        fitted,
        document=document,
        config=config.model_copy(update={"data": data}),
        source=with_constants(source, {n: x for n, x in values.items() if n in exogenous}),
        data_paths=own or fitted.data_paths,
        held_out=None,
        lenient="ignore" not in keys,
    )
    return Scenario(section, study, estimates, resets)


def _resets(document: Document, model: Model, section: ScenarioSection) -> dict[str, float]:
    """Return the values that states take at `time.start`."""
    for state in section.initial:
        if state not in model.states:
            cause = f"'{state}' is not a state. {suggestion(state, model.states)}"
            raise document.error(("initial", state), cause)
    return {s: Scope(document).constant(("initial", s), x) for s, x in section.initial.items()}


def with_constants(source: ResolvedModel, values: Mapping[str, float]) -> ResolvedModel:
    """Return a model in which some covariates or inputs are these numbers, and need no column."""
    model, numbers = source.model, {name: Number(value) for name, value in values.items()}
    steady: dict[Expr, Expr] = {d.node: Name(d.signal) for d in model.delays if d.signal in values}

    def put(expr: Expr) -> Expr:
        return substitute(with_subtrees(expr, steady), numbers)

    def each(quantities: tuple[Quantity, ...]) -> tuple[Quantity, ...]:
        return tuple(Quantity(name, put(formula)) for name, formula in quantities)

    model = replace(
        model,
        equations=tuple(map(put, model.equations)),
        initial=tuple(map(put, model.initial)),
        observed=each(model.observed),
        arguments=each(model.arguments),
        doses=tuple(Dose(state, put(factor), put(lag)) for state, factor, lag in model.doses),
        covariates=tuple(name for name in model.covariates if name not in values),
        inputs=tuple(name for name in model.inputs if name not in values),
    )
    schedules = tuple(
        one._replace(
            at=tuple(t if isinstance(t, str) else put(t) for t in one.at),
            duration=put(one.duration),
        )
        for one in source.schedules
    )
    return replace(source, model=model, schedules=schedules, derived=each(source.derived))


def _of_discovery(
    document: Document, model: Model, section: ScenarioSection, with_columns: bool
) -> ResolvedModel:
    """Return a discovered model with the scenario's doses."""
    scope, states = Scope(document, with_columns), list(model.states)
    scope.kinds |= dict.fromkeys(states, "a state") | dict.fromkeys(model.inputs, "an input")
    doses = [
        resolve_dose(scope, ("doses", k), one, states, ())
        for k, one in enumerate(section.doses or ())
    ]
    model = replace(model, doses=tuple(dose for dose, _ in doses))
    return with_covariates(scope, ResolvedModel(model, tuple(schedule for _, schedule in doses)))
