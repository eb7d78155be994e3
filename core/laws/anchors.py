"""The coefficients that are held to fix the scale of each latent state.

If all were free, a fit with open gaps would shrink such a state until its gaps cost nothing.
"""

import numpy as np

from hode.core.expression.tree import Name
from hode.core.laws.terms import Candidate, arguments_of
from hode.core.model.latent import latent_states
from hode.core.model.system import Model


def anchors(model: Model, candidate: Candidate, natural: np.ndarray) -> dict[int, int]:
    """Return for each latent state the place of its anchor among the candidate's numbers.

    That is the coefficient of the largest term, against its `natural` size, that is proportional to
    the state and stands in a law whose own scale is already fixed. A state may have none.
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
