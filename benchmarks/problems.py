"""Random problems with the flaws of real records, and the scoring of hode's answers to them.

A problem takes one of `SYSTEMS` with other numbers, a number of rows, a noise level and a kind of
noise, in arbitrary units and from an arbitrary origin. Its config says nothing of the noise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sympy as sp
from scipy.integrate import solve_ivp

NOISES = ("white", "proportional", "outliers", "correlated", "rounded", "process")
TASKS = ("discover", "hidden", "parameters", "incomplete")
NORMAL_95 = 1.96
ROWS, LEVELS = (30, 80, 200), (0.01, 0.08)
SAME_COEFFICIENT = 0.3  # relative


class System(NamedTuple):
    """Each rate as terms with their coefficients. The last term of all is the one to leave out."""

    terms: dict[str, dict[str, float]]
    start: tuple[float, ...]
    end: float


SYSTEMS = {
    "recombination": System({"x": {"x**2": -0.31, "1": 0.12}}, (4.2,), 9),
    "strong-allee": System({"x": {"x": -0.6, "x**2": 0.75, "x**3": -0.15}}, (1.6,), 7),
    "metabolic-growth": System({"x": {"sqrt(x)": 1.3, "x": -0.42}}, (0.3,), 18),
    "spring": System({"x": {"y": 0.7}, "y": {"x": -2.3, "y": -0.28}}, (1.5, 0.2), 18),
    "two-pools": System({"x": {"x": -1.4, "y": 0.35}, "y": {"y": -0.45, "x": 0.9}}, (8, 0.4), 9),
    "rayleigh": System({"x": {"y": 1.3}, "y": {"x": -0.8, "y": 0.7, "y**3": -0.4}}, (0.2, 0.1), 26),
    "glycolysis": System(
        {"x": {"x": -1.15, "x**2*y": 0.9, "y": 0.09}, "y": {"1": 0.66, "x**2*y": -0.9}},
        (1.4, 1.5),
        28,
    ),
    "neuron": System(
        {"x": {"x": 1.2, "x**3": -0.4, "y": -1.3}, "y": {"x": 0.22, "y": -0.11}}, (0.3, -0.4), 42
    ),
    "competitors": System(
        {"x": {"x": 1.1, "x**2": -0.22, "x*y": -0.45}, "y": {"y": 0.5, "y**2": -0.13}},
        (0.4, 0.05),
        18,
    ),
    "grazing": System(
        {"x": {"1": 1.6, "x*y": -0.8}, "y": {"x*y": 0.55, "y": -0.9}}, (4.5, 0.15), 14
    ),
    "waning-immunity": System(
        {"x": {"x*y": -0.24, "x": -0.07, "1": 0.6}, "y": {"x*y": 0.24, "y": -0.62}}, (9, 0.1), 34
    ),
}


@dataclass(frozen=True)
class RandomProblem:
    """Problem `number` of a task. With `natural`, it keeps the system's own units and origin."""

    task: str
    number: int
    natural: bool = False

    @property
    def name(self) -> str:
        """The system's name. Only one with two states can have a hidden one."""
        names = [n for n, one in SYSTEMS.items() if len(one.start) > 1 or self.task != "hidden"]
        return names[(self.number + self.number // len(NOISES)) % len(names)]

    @property
    def noise(self) -> str:
        """The kind of noise."""
        return NOISES[self.number % len(NOISES)]

    @property
    def states(self) -> list[str]:
        """The names of the states."""
        return list(SYSTEMS[self.name].terms)

    def random(self, purpose: int) -> np.random.Generator:
        """Return the problem's generator for one purpose."""
        return np.random.default_rng([self.number, purpose])

    @cached_property
    def units(self) -> dict[str, float]:
        """How many of the table's units make one of the system's, for `t` and each state."""
        factors = 10 ** self.random(0).uniform(-3, 3, 1 + len(self.states))
        return dict(zip(["t", *self.states], (factors ** (not self.natural)).tolist(), strict=True))

    @cached_property
    def terms(self) -> dict[str, dict[sp.Expr, float]]:
        """The true terms with their coefficients, in the table's units."""
        rng, units, found = self.random(1), self.units, {}
        for state, terms in SYSTEMS[self.name].terms.items():
            found[state] = {}
            for text, value in terms.items():
                term = sp.sympify(text)
                size = float(term.subs({name: units[name] for name in self.states}))
                factor = rng.lognormal(0, 0.05) * units[state] / units["t"] / size
                found[state][term] = value * factor
        return found

    @cached_property
    def times(self) -> np.ndarray:
        """The times of the rows, from the start."""
        end = SYSTEMS[self.name].end * self.units["t"]
        return np.linspace(0, end, self.random(2).choice(ROWS))

    def path(self, kicks: np.ndarray | None = None) -> np.ndarray:
        """Return the true states, (rows, states). Each row of `kicks` multiplies them."""
        rates = [sum(c * term for term, c in terms.items()) for terms in self.terms.values()]
        field = sp.lambdify([sp.Symbol("t"), sp.symbols(self.states)], rates)
        sizes = np.array([self.units[state] for state in self.states])
        rows = [sizes * SYSTEMS[self.name].start]
        for k, span in enumerate(zip(self.times, self.times[1:], strict=False)):
            reached = solve_ivp(field, span, rows[-1], "DOP853", rtol=1e-9, atol=1e-12 * sizes).y
            rows.append(reached[:, -1] * (1 if kicks is None else np.exp(kicks[k])))
        return np.array(rows)

    @cached_property
    def truth(self) -> np.ndarray:
        """The path without process noise."""
        return self.path()

    @cached_property
    def table(self) -> pd.DataFrame:
        """The measurements."""
        rng, truth = self.random(3), self.truth
        level = np.exp(rng.uniform(*np.log(LEVELS)))
        sd, errors = level * truth.std(axis=0), rng.normal(size=truth.shape)
        match self.noise:
            case "proportional":
                sd = level * np.abs(truth)
            case "outliers":
                wild = rng.random(truth.shape) < 0.025
                errors += wild * np.sign(errors) * rng.uniform(0.7, 4, truth.shape) / level
            case "correlated":
                lags = np.abs(np.subtract.outer(*[np.arange(len(truth))] * 2))
                errors = np.linalg.cholesky(rng.uniform(0.6, 0.85) ** lags) @ errors
            case "process":
                truth = self.path(1.5 * level / np.sqrt(len(truth)) * rng.normal(size=truth.shape))
                sd = sd / 2
        values = truth + sd * errors
        if self.noise == "rounded":
            values = np.round((truth + 0.4 * sd * errors) / (3 * sd)) * 3 * sd
        origin = 0 if self.natural else rng.choice([0, 200]) * self.times[-1]
        return pd.DataFrame(values, columns=self.states).assign(t=origin + self.times)

    @cached_property
    def parameters(self) -> dict[str, float]:
        """The size of each true coefficient, by name."""
        sizes = [abs(c) for terms in self.terms.values() for c in terms.values()]
        return {f"p{k}": size for k, size in enumerate(sizes)}

    def config(self) -> dict[str, Any]:
        """Return the config of the task, for `hode.run(config, data=table)`."""
        if self.task == "discover":
            return {"data": {"time": "t"}, "discover": {"variables": self.states}}
        if self.task == "hidden":
            known = " + ".join(f"({c})*({term})" for term, c in self.terms["x"].items())
            model = {
                "equations": {"x": known, "y": "law"},
                "unknown": {"law": self.states},
                "initial": dict(zip(self.states, self.truth[0].tolist(), strict=True)),
                "observe": ["x"],
            }
            return {"data": {"time": "t"}, "model": model}
        names = list(self.parameters)[: -1 if self.task == "incomplete" else None]
        rng, equations, unused = self.random(4), {}, iter(names)
        for state, terms in self.terms.items():
            pairs = zip(terms.items(), unused, strict=False)
            equations[state] = " ".join(f"{'+-'[c < 0]} {p}*{term}" for (term, c), p in pairs)
        guesses = {name: self.parameters[name] * rng.lognormal(0, 0.4) for name in names}
        model = {
            "equations": equations,
            "parameters": {name: {"guess": guess, "min": 0} for name, guess in guesses.items()},
            "initial": {s: {"guess": float(self.truth[1, i])} for i, s in enumerate(self.states)},
            "observe": self.states,
        }
        return {"data": {"time": "t"}, "model": model}

    def is_true(self, equations: dict[str, sp.Expr]) -> bool:
        """Whether equations have the true terms, with about the true coefficients."""
        for state, terms in self.terms.items():
            found = sp.expand(equations[state]).as_coefficients_dict()
            found = {sp.nsimplify(term): float(c) for term, c in found.items()}
            if found.keys() != terms.keys():
                return False
            if any(abs(found[term] / c - 1) > SAME_COEFFICIENT for term, c in terms.items()):
                return False
        return True

    def scored(self, result: Any) -> dict[str, Any]:
        """Return the verdict, whether the equations are true, and how well their errors hold."""
        true = self.is_true(result.equations)
        listed = true or any(self.is_true(one.equations) for one in result.alternatives)
        row = {"noise": self.noise, "verdict": result.verdict, "true": true, "listed": listed}
        if self.task == "parameters":
            fitted = [(result.parameters[name], size) for name, size in self.parameters.items()]
            inside = [abs(x.value - size) <= NORMAL_95 * (x.stderr or np.inf) for x, size in fitted]
            row["covered"] = np.mean(inside)
        if self.task != "incomplete":
            row["banded"] = self._banded(result.prediction(jobs=1, cache=True).to_frame())
        return row

    def _banded(self, bands: pd.DataFrame) -> float:
        """Return the share of the true states, after the start, that lie inside their bands."""
        lower, upper = (
            np.transpose([np.interp(self.table.t, bands.t, bands[s + edge]) for s in self.states])
            for edge in ("_lower", "_upper")
        )
        return float(np.mean(((lower <= self.truth) & (self.truth <= upper))[1:]))
