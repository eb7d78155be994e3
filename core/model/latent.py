"""Latent states: hidden ones that no known formula holds, so that their coordinate is free."""

from collections import Counter
from dataclasses import replace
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


def without_latent(model: Model) -> Model:
    """Return the model without its latent states and their equations."""
    latent, gone = latent_states(model), set(latent_names(model))
    kept = [i for i in range(len(model.states)) if i not in latent]
    unknowns = (
        one._replace(arguments=tuple(name for name in one.arguments if name not in gone))
        for k, one in enumerate(model.unknowns)
        if k not in latent.values()
    )
    return replace(
        model,
        states=tuple(model.states[i] for i in kept),
        equations=tuple(model.equations[i] for i in kept),
        initial=tuple(model.initial[i] for i in kept),
        unknowns=tuple(unknowns),
        arguments=tuple(one for one in model.arguments if one.name not in gone),
        shared=tuple(one for one in model.shared if one.state not in gone),
        per_experiment=tuple(one for one in model.per_experiment if one.state not in gone),
    )
