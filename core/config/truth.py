"""The `truth` section. Only the code that makes data and the code that scores a result read it."""

from dataclasses import dataclass

import numpy as np

from hode.core.config.document import Document
from hode.core.config.model import TIME, Model, Quantity
from hode.core.config.schema import TruthSection
from hode.core.config.scope import Scope, one_for_each_state
from hode.core.expression.tree import Name, Number, names, substitute

MAX_ROWS = 1_000_000


@dataclass(frozen=True)
class Truth:
    model: Model  # has no unknowns and no estimates
    times: np.ndarray
    noise: float


def resolve_truth(document: Document, section: TruthSection, measured: Model | None) -> Truth:
    """It observes every state, or those quantities of `measured` that it has the names for."""
    scope = Scope(document)
    scope.declare(("truth", "equations"), section.equations, "a state")
    scope.declare(("truth", "parameters"), section.parameters, "a parameter")
    for name, text in section.parameters.items():
        scope.alias(("truth", "parameters", name), text)
    constants = {
        name: Number(scope.constant(("truth", "parameters", name), text))
        for name, text in section.parameters.items()
    }
    states = list(section.equations)
    one_for_each_state(document, ("truth", "initial"), section.initial, states)
    observed = measured.observed if measured else tuple(Quantity(s, Name(s)) for s in states)
    observed = tuple(Quantity(name, substitute(formula, constants)) for name, formula in observed)
    model = Model(
        states=tuple(states),
        equations=tuple(
            scope.read(("truth", "equations", s), text) for s, text in section.equations.items()
        ),
        initial=tuple(
            Number(scope.constant(("truth", "initial", s), section.initial[s])) for s in states
        ),
        observed=tuple(q for q in observed if set(names(q.formula)) <= {*states, TIME}),
    )
    return Truth(model, _times(document, section), section.noise)


def require_observable(document: Document, truth: Truth, measured: Model) -> None:
    """Before the truth is asked to make the data."""
    for name, formula in measured.observed:
        if name not in dict(truth.model.observed):
            used = ", ".join(n for n in names(formula) if n not in truth.model.states)
            cause = f"truth needs {used} as a state or a parameter, to make data for '{name}'"
            raise document.error(("model", "observe"), cause)


def _times(document: Document, section: TruthSection) -> np.ndarray:
    time = section.time
    steps = (time.stop - time.start) / time.step + 1e-9
    if not 1 <= steps < MAX_ROWS:
        cause = f"expected from 1 to {MAX_ROWS:,} steps between start and stop, not {steps:.3g}"
        raise document.error(("truth", "time"), cause)
    # Rounding turns 3 * 0.05 into the 0.15 that a user would write in `data.train`.
    return np.array([float(f"{time.start + k * time.step:.14g}") for k in range(int(steps) + 1)])
