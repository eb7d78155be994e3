"""Expressions in plain arithmetic, which SymPy or any calculator can read, and back.

A comparison is spelt with `sign`, and a name stands in for a delayed input.
"""

from collections.abc import Iterable, Mapping
from itertools import count

from hode.core.expression.tree import Call, Expr, Name, Number, call, delays_in, names


def stand_ins(trees: Iterable[Expr], taken: Iterable[str]) -> dict[str, Expr]:
    """Return each delayed input in the trees, by a name that is neither in them nor `taken`."""
    trees, found = list(trees), dict[str, Expr]()
    used = {*taken, *(name for tree in trees for name in names(tree))}
    for delay in delays_in(trees):
        numbered = (f"{names(delay)[0]}_delayed{k if k > 1 else ''}" for k in count(1))
        found[next(name for name in numbered if name not in (*used, *found))] = delay
    return found


def to_arithmetic(tree: Expr, delayed: Mapping[str, Expr]) -> Expr:
    """Return the tree without comparisons, and with the names of its `delayed` inputs."""
    if not isinstance(tree, Call):
        return tree
    if name := next((name for name, delay in delayed.items() if delay == tree), None):
        return Name(name)
    args = tuple(to_arithmetic(arg, delayed) for arg in tree.args)
    if tree.op[0] not in "<>":
        return Call(tree.op, args)
    side = call("sign", Call("-", args if tree.op[0] == ">" else args[::-1]))
    return call("min", call("+", side, 1), 1) if "=" in tree.op else call("max", side, 0)


def from_arithmetic(tree: Expr, delayed: Mapping[str, Expr]) -> Expr:
    """Return the tree with its comparisons and its `delayed` inputs back in place."""
    if not isinstance(tree, Call):
        return delayed.get(tree.name, tree) if isinstance(tree, Name) else tree
    match node := Call(tree.op, tuple(from_arithmetic(arg, delayed) for arg in tree.args)):
        case Call("max", (Call("sign", (Call("-", sides),)), Number(0.0))):
            return Call(">", sides)
        case Call(
            "min", (Call("+", (Call("sign", (Call("-", sides),)), Number(1.0))), Number(1.0))
        ):
            return Call(">=", sides)
    return node
