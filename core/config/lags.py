"""The lags of delayed inputs and doses, which cannot be negative."""

import math
from collections.abc import Mapping
from dataclasses import replace

from hode.core.config.scope import Scope
from hode.core.expression.evaluate import evaluate
from hode.core.expression.text import to_text
from hode.core.expression.tree import Expr, Name, names
from hode.core.model.parameters import Estimate
from hode.core.model.system import Model


def with_lags_bounded(scope: Scope, model: Model, method: str) -> Model:
    """Check the lags at the guesses. Return the model with `min: 0` for an estimate that is one."""
    error, guesses = scope.document.error, {e.name: e.guess for e in model.estimated}
    for lag, key in scope.lags.items():
        if cause := negative_lag(lag, guesses):
            raise error(key, cause)
        if method == "paper" and not guesses.keys().isdisjoint(names(lag)):
            raise error(key, "method: paper cannot estimate a lag; fix it, or use the default")

    def bounded(estimate: Estimate) -> Estimate:
        if Name(estimate.name) not in scope.lags:
            return estimate
        if -math.inf < estimate.lower < 0 or estimate.upper <= 0:
            raise error(("model", "parameters", estimate.name), "a lag cannot be negative")
        return estimate._replace(lower=max(estimate.lower, 0.0))

    shared, each = (tuple(map(bounded, block)) for block in (model.shared, model.per_experiment))
    return replace(model, shared=shared, per_experiment=each)


def negative_lag(lag: Expr, values: Mapping[str, float]) -> str | None:
    """Return the complaint if these values settle a lag, and it is negative or undefined."""
    if not values.keys() >= set(names(lag)) or 0 <= (value := evaluate(lag, values)) < math.inf:
        return None
    which = f"{to_text(lag)} is" if names(lag) else "this one is"
    return f"a lag must be 0 or more, but {which} {value:g}"
