"""Free-form proposals by genetic programming, with Operon."""

from collections.abc import Mapping
from importlib.util import find_spec

import numpy as np
import sympy as sp

from hode.core.laws.canonical import to_law
from hode.core.laws.terms import Law

_MOST_POINTS = 120  # of the target, evenly spaced, that Operon sees
_SETTINGS = {
    "objectives": ["mse", "length"],
    "population_size": 200,
    "pool_size": 200,
    "generations": 25,
    "optimizer_iterations": 5,
    "max_length": 15,
    "initialization_max_length": 9,
    "max_depth": 6,
    "n_threads": 1,
}
# Two searches: rational laws are common, and are found sooner without the functions.
OPERATOR_SETS = ("add,mul,div,constant,variable", "add,mul,div,exp,sin,log,constant,variable")


def available() -> bool:
    """Whether Operon is installed.

    It has wheels only for Linux on x86-64 and macOS 14 or later on Arm, up to Python 3.14.
    """
    return find_spec("pyoperon") is not None


def evolve(
    arguments: Mapping[str, np.ndarray], target: np.ndarray, operators: str, seed: int
) -> list[Law]:
    """Return the laws on Operon's whole Pareto front, the shortest first.

    It works in float32, so data are normalised and constants are rough.
    """
    from pyoperon.sklearn import SymbolicRegressor

    if not arguments or np.std(target) == 0:
        return []
    rows = np.unique(np.linspace(0, len(target) - 1, _MOST_POINTS).astype(int))
    sizes = {name: float(np.sqrt(np.mean(x**2))) or 1.0 for name, x in arguments.items()}
    table = np.column_stack([x[rows] / sizes[name] for name, x in arguments.items()])
    size = float(np.sqrt(np.mean(target**2)))
    regressor = SymbolicRegressor(allowed_symbols=operators, random_state=seed, **_SETTINGS)
    regressor.fit(table, target[rows] / size)
    scaled = [sp.Symbol(name) / sizes[name] for name in arguments]
    variables = dict(zip(regressor.variables_, scaled, strict=True))
    front = sorted(regressor.pareto_front_, key=lambda entry: entry["length"])
    laws = [to_law(size * _to_sympy(entry["tree"], variables)) for entry in front]
    return [law for law in laws if law]


def _to_sympy(tree: object, variables: Mapping[int, sp.Expr]) -> sp.Expr:
    """Return one of Operon's trees as a SymPy expression.

    Operon stores a tree in postfix order, with a node's first argument last.
    """
    stack: list[sp.Expr] = []
    for node in tree.Nodes:  # type: ignore[attr-defined]
        args = [stack.pop() for _ in range(node.Arity)]
        if node.IsConstant:
            value = sp.Integer(1)
        elif node.IsVariable:
            value = variables[node.HashValue]
        elif node.Name in ("+", "*"):
            value = sp.Add(*args) if node.Name == "+" else sp.Mul(*args)
        elif node.Name == "/":
            value = args[0] / sp.Mul(*args[1:]) if len(args) > 1 else 1 / args[0]
        else:
            value = {"exp": sp.exp, "sin": sp.sin, "log": sp.log}[node.Name](*args)
        stack.append(value if node.Value == 1 else sp.Float(node.Value) * value)
    return stack.pop()
