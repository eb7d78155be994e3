"""Expression tree to SymPy, for algebra and for users. No text is ever evaluated."""

import operator

import sympy as sp

from hode.core.expression.tree import COMPARISONS, DELAY, TIME, Call, Expr, Name, Number

_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "**": "pow", "neg": "neg"}


def to_sympy(tree: Expr) -> sp.Expr:
    """Return the SymPy expression, in which every name is a plain `Symbol`.

    A comparison is a `Piecewise`, and a delayed input an undefined `Function` of the time.
    """
    match tree:
        case Number(value):
            return sp.Integer(int(value)) if value.is_integer() else sp.Float(value)
        case Name(name):
            return sp.Symbol(name)
        case Call(op, args) if op in _OPERATORS:
            return getattr(operator, _OPERATORS[op])(*map(to_sympy, args))
        case Call(op, (left, right)) if op in COMPARISONS:
            return sp.Piecewise((1, sp.Rel(to_sympy(left), to_sympy(right), op)), (0, True))
        case Call(op, (Name(signal), lag)) if op == DELAY:
            return sp.Function(signal)(sp.Symbol(TIME) - to_sympy(lag))
    spelt = tree.op.title() if tree.op in ("abs", "min", "max") else tree.op
    return getattr(sp, spelt)(*map(to_sympy, tree.args))
