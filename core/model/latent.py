"""Latent states: hidden ones that no known formula holds, so that nothing fixes their coordinate."""

from collections import Counter
from functools import cache

from hode.core.expression.tree import Name, names
from hode.core.model.system import Model, initial_name


@cache
def latent_states(model: Model) -> dict[int, int]:
    """Return the index of each latent state, with that of the unknown that is its whole equation.

    Such a state stands only as an argument of unknowns, and its initial value is estimated.
    """
    formulas = [formula for name, formula in model.arguments if formula != Name(name)]
    formulas += [*model.rates, *dict(model.observed).values()]
    uses = Counter(name for formula in formulas for name in names(formula))
    whole = {Name(one.name): k for k, one in enumerate(model.unknowns) if uses[one.name] == 1}
    dosed = {dose.state for dose in model.doses}
    return {
        i: whole[equation]
        for i, (state, equation) in enumerate(zip(model.states, model.equations, strict=True))
        if equation in whole
        and not uses[state]
        and state not in dosed
        and model.initial[i] == Name(initial_name(state))
    }


def latent_names(model: Model) -> list[str]:
    """Return the names of the latent states."""
    return [model.states[i] for i in latent_states(model)]
