"""The prior over structures, as lengths in nats.

A law has a Poisson number of terms. A term gives its degree, picks one of the monomials of that
degree, and then spells out any functions. The shares of each choice add up to about one, so a
larger library makes each of its terms dearer, which allows for the size of the search.
"""

import math
from collections import Counter
from functools import cache

from hode.core.expression.tree import Call, Expr, Name, Number, names, walk, weight_name
from hode.core.laws.hill import is_hill
from hode.core.laws.terms import Shape
from hode.core.model.system import TIME

MEAN_TERMS = 1.5  # of the Poisson prior
_DEGREE_SHARES = (0.2, 0.4, 0.3, 0.07, 0.02)  # from degree 0; each further one is a third as likely
_FUNCTION_COSTS = {"/": 3.5, "sin": 4.0, "cos": 4.0, "exp": 4.0, "sqrt": 4.0}
_RARE_FUNCTION_COST = 5.0  # of any other function
# A wave of free frequency can mimic almost any short record, and is a rare law except in time.
_FREQUENCY_COST = 4.0
_OPERATOR_COST = 0.7  # a sum or a product inside a function
_HILL_COST = 8.5  # in either direction: about that of the logistic function
_SATURATION_BONUS = 1.0  # x/(K + x) is a commoner law than 1/(K + x)


@cache
def shape_cost(shape: Shape, arguments: int) -> float:
    """Return the negative log prior of a term's shape, for an unknown with so many arguments."""
    arguments = max(arguments, 1)
    plain = Counter(form for form in shape if isinstance(form, Name))
    cost = -math.log(MEAN_TERMS)
    for form in (form for form in shape if not isinstance(form, Name)):
        if is_hill(form):
            cost += _HILL_COST + math.log(arguments)
            continue
        cost += sum(_node_cost(node, arguments) for node in walk(form))
        numerator = _saturating(form)
        if numerator and all(plain[x] == power for x, power in numerator.items()):
            plain -= numerator
            cost -= _SATURATION_BONUS
    degree = plain.total()
    listed = min(degree, len(_DEGREE_SHARES) - 1)
    cost -= math.log(_DEGREE_SHARES[listed] / 3 ** (degree - listed))
    return cost + math.log(math.comb(arguments + degree - 1, degree))


def _node_cost(node: Expr, arguments: int) -> float:
    """Return the cost in nats of one node inside a function."""
    match node:
        case Name(name):
            return 0.0 if name.startswith("#") else math.log(arguments)
        case Call("+" | "-" | "*") | Call("**", (_, Number())):
            return _OPERATOR_COST
        case Call("sin" | "cos" as op) if weight_name(0) in names(node) and TIME not in names(node):
            return _FUNCTION_COSTS[op] + _FREQUENCY_COST
        case Call(op):
            return _FUNCTION_COSTS.get(op, _RARE_FUNCTION_COST)
    return 0.0


def _saturating(form: Expr) -> Counter[Name]:
    """Return the factors of the numerator that makes 1/(K + x^n) level off; none otherwise."""
    match form:
        case Call("/", (_, Call("+", (Name("#0"), Name() as x)))):
            return Counter([x])
        case Call("/", (_, Call("+", (Name("#0"), Call("**", (Name() as x, Number(power))))))):
            return Counter({x: int(power)})
    return Counter()
