"""The equations as a script that needs only SciPy."""

import keyword
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hode.core.analysis.conclusion import Conclusion, FittedSystem, individual_laws
from hode.core.config.written import WrittenModel
from hode.core.data.record import Experiment
from hode.core.data.signal import Signal
from hode.core.expression.switches import SWITCHES, switching_function
from hode.core.expression.text import to_text
from hode.core.expression.tree import (
    COMPARISONS,
    DELAY,
    FUNCTIONS,
    Call,
    Expr,
    Name,
    Number,
    call,
    chain,
    delays_in,
    names,
    substitute,
    walk,
    with_subtrees,
)
from hode.core.inference.problem import Problem
from hode.core.model.equations import with_effects
from hode.core.model.system import TIME, Model, infusion_name
from hode.core.report.script_switches import switches_of
from hode.core.report.tables import as_cell
from hode.core.report.templating import fill

_OWN_FUNCTIONS = ("power", "exceeds")
_RESERVED = ("states", "values", "alternative", "value_of", "fitted_values", "SYSTEMS")


def as_script(
    written: WrittenModel, problem: Problem, conclusion: Conclusion, even: Sequence[np.ndarray]
) -> str:
    """Return `equations.py`. `even` has the evenly spaced times of each experiment."""
    model, systems = problem.model, [conclusion.reported, *conclusion.alternatives]
    laws = [written.laws(model, individual_laws(problem, system)) for system in systems]
    arguments = {
        u.name: list(dict.fromkeys(n for one in laws for n in names(_named(one[u.name]))))
        for u in model.unknowns
    }
    switches = switches_of(written, problem, conclusion.reported.solution, laws)
    code = _Code(written, model, arguments, switches.widths)
    outputs = {n: x for n, x in written.observed.items() if n not in model.states}
    outputs |= {name: Name(name) for name in conclusion.findings.derived}
    solver = conclusion.reported.solution.solver(problem)
    values: dict[str, Any] = {
        "delayed": None,
        "states": list(model.states),
        "fixed": {n: x for n, x in model.fixed if n not in written.definitions},
        "experiments": [
            _experiment(model, *pair) for pair in zip(problem.record.experiments, even, strict=True)
        ],
        "systems": [_system(problem, code, *pair) for pair in zip(systems, laws, strict=True)],
        "rates": code.body(written.equations.values()),
        "initial": code.body(written.initial.values()),
        "outputs": list(outputs),
        "increments": list(model.increments),
        "population": bool(model.effects),
        "observed": code.body(outputs.values()),
        "dosed": [dose.state for dose in model.doses],
        "dose_factors": code.body(written.dose_factors),
        "dose_lags": code.body(written.dose_lags) if any(d.delayed for d in model.doses) else None,
        "timed": code.body(switches.timed) if switches.timed else None,
        "ramps": bool(switches.widths),
        "longest_step": float(f"{min(times[1] - times[0] for times in even):.2g}"),
        "named": bool(problem.record.experiments[0].name),
        "method": "Radau" if solver.implicit or switches.widths else "DOP853",
        "tolerance": solver.tolerance,
        "absolute": [float(f"{solver.tolerance * size:.1g}") for size in solver.sizes],
    }
    if delays := list(code.delays):
        values["delayed"] = [(to_text(delay), names(delay)[0]) for delay in delays]
        values["lags"] = code.body(delay.args[1] for delay in delays)
    functions = sorted(code.functions - {"abs", "min", "max", "sqrt", *_OWN_FUNCTIONS})
    return fill("equations.py.jinja", functions=functions, called=code.functions, **values)


class _Code:
    """Writes expressions as Python, with the user's names made safe as variables."""

    def __init__(
        self,
        written: WrittenModel,
        model: Model,
        arguments: dict[str, list[str]],
        widths: Mapping[Expr, float],
    ) -> None:
        self.written, self.model, self.arguments = written, model, arguments
        self.functions: set[str] = set()  # that the code so far calls
        self.delays: dict[Call, None] = {}  # that it uses
        self._variables, self._widths = {TIME: TIME}, widths

    def variable(self, name: str) -> str:
        """Return the variable for one of the user's names."""
        if name not in self._variables:
            variable = re.sub(rf"\({TIME} - .*", "_delayed", name.replace("(0)", "_0"))
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", variable):
                variable = f"value{len(self._variables)}"
            taken = *_RESERVED, *FUNCTIONS, *_OWN_FUNCTIONS, *keyword.kwlist
            while variable in (*taken, *self._variables.values()):
                variable += "_"
            self._variables[name] = variable
        return self._variables[name]

    def expression(self, tree: Expr) -> str:
        """Return an expression."""
        tree = self._with_calls(tree)
        self.functions |= {n.op for n in walk(tree) if isinstance(n, Call) and n.op.isalpha()}
        self.functions.discard("neg")
        return to_text(substitute(tree, {name: Name(self.variable(name)) for name in names(tree)}))

    def body(self, results: Iterable[Expr]) -> dict[str, list[str]]:
        """Return the statements that some expressions need, and the expressions."""
        results, states = list(results), self.model.states
        calls = {u: chain("+", map(Name, [TIME, *own])) for u, own in self.arguments.items()}
        needed = self.written.needed_for(results, calls)
        trees = map(self._with_calls, (*needed.values(), *results))
        used = dict.fromkeys(name for tree in trees for name in names(tree))
        statements = []
        if used.keys() & set(states):
            statements.append(f"[{', '.join(map(self.variable, states))}] = states")
        model = self.model
        declared = *dict(model.fixed), *model.inputs, *(e.name for e in model.estimated)
        for name in (name for name in used if name not in (TIME, *states, *needed)):
            is_pi = name == "pi" and name not in declared
            value = "np.pi" if is_pi else f"value_of({name!r}, t, values)"
            statements.append(f"{self.variable(name)} = {value}")
        for name, tree in needed.items():
            if name in calls:
                listed = ", ".join(map(self.variable, self.arguments[name]))
                value = f'SYSTEMS[alternative]["laws"][{name!r}]({listed})'
            else:
                value = self.expression(tree)
            statements.append(f"{self.variable(name)} = {value}")
        return {"statements": statements, "results": list(map(self.expression, results))}

    def _with_calls(self, tree: Expr) -> Expr:
        """Return a tree in the script's own functions, with a name for each delayed input.

        `power` takes each exponent that may not be whole, and `exceeds` the switches.
        """
        if not isinstance(tree, Call):
            return tree
        if tree.op == DELAY:
            self.delays[tree] = None
            return _named(tree)
        args = tuple(map(self._with_calls, tree.args))
        width = self._widths.get(switching_function(tree)) if tree.op in SWITCHES else None
        if tree.op in COMPARISONS or width:
            a, b, ramp = args[0], (*args, Number(0.0))[1], [width] if width else []
            above, below = call("exceeds", a, b, *ramp), call("exceeds", b, a, *ramp)
            opposites = {">=": call("-", 1, below), "<=": call("-", 1, above)}
            return {">": above, "<": below, "sign": call("-", above, below), **opposites}[tree.op]
        whole = isinstance(args[-1], Number) and float(args[-1].value).is_integer()
        return Call("power" if tree.op == "**" and not whole else tree.op, args)


def _named(tree: Expr) -> Expr:
    """Return a tree in which each delayed input is a name: its own text."""
    return with_subtrees(tree, {delay: Name(to_text(delay)) for delay in delays_in([tree])})


def _system(
    problem: Problem, code: _Code, system: FittedSystem, laws: dict[str, Expr]
) -> dict[str, Any]:
    """Return one system's laws, estimates and restarts, as Python."""
    model, parameters = problem.model, system.solution.fit.parameters
    restarts: dict[int, dict[float, list[float]]] = {}
    for (experiment, time), state in system.solution.restarts.items():
        restarts.setdefault(experiment, {})[time] = state.tolist()
    shared = dict(zip((e.name for e in model.shared), parameters.shared.tolist(), strict=True))
    each = dict(zip((e.name for e in model.per_experiment), parameters.per_experiment, strict=True))
    individual, used = with_effects(model, shared | each), set().union(*code.arguments.values())
    each = {name: x for name, x in each.items() if name in used or not model.effects}
    own = {name: individual[name].tolist() for name in (*model.individual, *each)}
    entries = {"estimates": shared, "per_experiment": own, "restarts": restarts}
    heads = {name: ", ".join(map(code.variable, own)) for name, own in code.arguments.items()}
    return {
        "laws": {repr(n): f"lambda {heads[n]}: {code.expression(law)}" for n, law in laws.items()},
        "entries": {key: repr(value) for key, value in entries.items() if value},
    }


def _experiment(model: Model, experiment: Experiment, times: np.ndarray) -> dict[str, str]:
    """Return one experiment's times, covariates, inputs and doses, as Python."""
    signals = dict(zip(model.exogenous, experiment.exogenous, strict=True))
    timed = [*(name for name in model.covariates if len(signals[name].times) > 1), *model.inputs]
    entries = {
        "name": experiment.name,
        "cell": as_cell(experiment.name),
        "times": (float(times[0]), float(times[-1]), len(times)),
        "run_in": float(experiment.run_in),
        "covariates": {
            n: float(signals[n].pieces[0, 0]) for n in model.covariates if n not in timed
        },
        "inputs": {name: _pieces(signals[name]) for name in timed},
        "doses": [
            (k, *dose)
            for k, boluses in enumerate(experiment.boluses)
            for dose in _doses(*boluses, signals[infusion_name(k)])
        ],
    }
    return {key: repr(value) for key, value in entries.items() if value}


def _pieces(signal: Signal) -> tuple[list[float], list[list[float]]]:
    """Return the times at which an input's pieces start, and their polynomials."""
    degree = max(np.flatnonzero(signal.pieces.any(axis=1)), default=0)
    return signal.times.tolist(), signal.pieces[degree::-1].T.tolist()


def _doses(
    times: np.ndarray, sizes: np.ndarray, rate: Signal
) -> Iterator[tuple[float, float, float]]:
    """Yield the time, the size and the duration of each bolus and infusion."""
    yield from ((t, size, 0.0) for t, size in zip(times.tolist(), sizes.tolist(), strict=True))
    pieces = zip(
        rate.times.tolist(), rate.pieces[0].tolist(), np.diff(rate.times).tolist(), strict=False
    )
    yield from ((t, level * length, length) for t, level, length in pieces if level)
