"""How a candidate holds its latent states: what fixes their scale, and whether they do anything."""

import numpy as np

from hode.core.expression.tree import Name
from hode.core.laws.terms import Candidate, arguments_of
from hode.core.model.latent import latent_states
from hode.core.model.system import Model


def anchors(model: Model, candidate: Candidate, natural: np.ndarray) -> dict[int, int]:
    """Return for each latent state the place of its anchor among the candidate's numbers.

    That is the coefficient of the largest term, against its `natural` size, that is proportional to
    the state and stands in a law whose own scale is already fixed. A state may have none.
    If anchors were not held, a fit with open gaps would shrink a state until its gaps cost nothing.
    """
    loose, found = dict(latent_states(model)), dict[int, int]()
    terms = [(k, term) for k, law in enumerate(candidate) for term in law] if loose else []
    places = np.cumsum([0, *(len(term.numbers) for _, term in terms)]).tolist()
    while loose:
        options = []
        for (k, term), place in zip(terms, places, strict=False):
            held = [
                (i, f) for i in loose for f in term.shape if model.states[i] in arguments_of((f,))
            ]
            if len(held) == 1 and isinstance(held[0][1], Name) and k not in loose.values():
                options.append((abs(term.coefficient) / natural[place], held[0][0], place))
        if not options:
            break
        _, state, place = max(options)
        found[state] = place
        del loose[state]
    return found


def count_idle(model: Model, candidate: Candidate) -> int:
    """Return how many latent states never move, or have no effect on any other state."""
    if not (latent := latent_states(model)):
        return 0
    used = [{name for term in law for name in arguments_of(term.shape)} for law in candidate]
    felt = set().union(*(names for k, names in enumerate(used) if k not in latent.values()))
    for _ in latent:
        felt = felt.union(*(used[k] for i, k in latent.items() if model.states[i] in felt))
    return sum(not candidate[k] or model.states[i] not in felt for i, k in latent.items())
