"""A scenario for the equations of a field, checked against the fitted study."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from hode.core.config.discovery import Edge
from hode.core.config.document import Document
from hode.core.config.files import locate
from hode.core.config.load import Study
from hode.core.config.resolve_discovery import by_name, config_edges
from hode.core.config.schema import validate
from hode.core.config.scope import Scope
from hode.core.config.sections.scenario import ScenarioSection
from hode.core.errors import suggestion
from hode.core.expression.tree import Expr


class FieldScenario(NamedTuple):
    """A checked scenario of a field."""

    section: ScenarioSection
    study: Study  # with the scenario's document and keys of `data`
    initial: Mapping[str, Expr]  # formulas in the coordinates
    edges: Mapping[str, Edge]  # that the scenario or the config states


def resolve_field_scenario(fitted: Study, document: Document) -> FieldScenario:
    """Return the scenario of a document, for a fitted study of a field."""
    section, config, discovery = (
        validate(document, ScenarioSection),
        fitted.config,
        fitted.discovery,
    )
    assert discovery is not None
    for key in ("parameters", "doses"):
        if getattr(section, key):
            raise document.error(
                (key,), "this is for ODEs; a field takes initial, data and boundary"
            )
    keys = {name: value for name, value in section.data if value is not None}
    if keys and not section.data.file:
        raise document.error(
            ("data", "file"), "a field's scenario needs this key beside the others"
        )
    scope, space, initial = Scope(document), config.data.space, {}
    scope.kinds |= dict.fromkeys(space, "a coordinate") | dict.fromkeys(discovery.states, "a state")
    for state, text in section.initial.items():
        if state not in discovery.states:
            cause = f"'{state}' is not a state. {suggestion(state, discovery.states)}"
            raise document.error(("initial", state), cause)
        rule = "an initial field is a formula in the coordinates"
        initial[state] = scope.restricted(("initial", state), text, space, rule)
    edges = config_edges(fitted.document, config)
    edges |= by_name(document, ("boundary",), section.boundary, space, "a coordinate")
    paths = locate(document, ("data", "file"), document.path.parent, section.data.file)
    of_the_fit: dict[str, Any] = {"train": None, "where": {}, "experiment": None} if paths else {}
    data = config.data.model_copy(update=of_the_fit | keys)
    study = replace(
        fitted,
        document=document,
        config=config.model_copy(update={"data": data}),
        data_paths=paths or fitted.data_paths,
    )
    return FieldScenario(section, study, initial, edges)
