"""The model as the user wrote it: with definitions and fixed parameters still as names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from frozendict import frozendict

from hode.core.config.scope import Scope
from hode.core.config.sections.model import ModelSection
from hode.core.config.unknowns import token_name
from hode.core.expression.parse import parse
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import Expr, Name, call, names, substitute
from hode.core.findings.systems import WrittenSystem
from hode.core.model.system import FAMILIES, Model, initial_name


@dataclass(frozen=True)
class WrittenModel:
    """The expressions of a model for reading and for export. Nothing is fitted from them."""

    equations: Mapping[str, Expr]
    initial: Mapping[str, Expr]
    observed: Mapping[str, Expr]
    tokens: Mapping[str, Expr]  # by the names that laws use for them
    definitions: Mapping[str, Expr] = field(default_factory=dict)  # and parameters with a formula
    dose_factors: Sequence[Expr] = ()
    dose_lags: Sequence[Expr] = ()

    @classmethod
    def of_model(cls, model: Model) -> "WrittenModel":
        """Return the written form of a model without definitions, such as that of `discover`."""
        equations = dict(zip(model.states, model.equations, strict=True))
        initial = dict(zip(model.states, model.initial, strict=True))
        return cls(equations, initial, dict(model.observed), model.tokens)

    @classmethod
    def of_section(cls, section: ModelSection, model: Model, scope: Scope) -> "WrittenModel":
        """Return the written form of the section that `model` was resolved from, in `scope`."""
        read = partial(parse, signals=model.inputs)
        constants = {n: parse(x) for n, x in section.parameters.items() if isinstance(x, str)}
        formulas = section.definitions | section.derived
        listed = (
            text
            for entry in section.unknown.values()
            for text in getattr(entry, "tokens", None) or ()
        )
        fixed = (t for t in listed if t not in FAMILIES and all(map(scope.knows, names(parse(t)))))
        tokens = {token_name(scope.read((), text)): read(text) for text in fixed}

        def initial(state: str) -> Expr:
            value = section.initial[state]
            return parse(value) if isinstance(value, str) else Name(initial_name(state))

        return cls(
            {state: read(text) for state, text in section.equations.items()},
            {state: initial(state) for state in model.states},
            {name: read(text) for name, text in section.observed.items()},
            {name: tokens.get(name, formula) for name, formula in model.tokens.items()},
            {n: tree for n, tree in constants.items() if names(tree)}
            | {n: read(t) for n, t in formulas.items()},
            [tidy(call("*", parse(d.amount or "1"), parse(d.scale or "1"))) for d in section.doses],
            [parse(dose.lag or "0") for dose in section.doses],
        )

    def laws(self, model: Model, laws: Sequence[Expr]) -> dict[str, Expr]:
        """Return each unknown's law, with the user's tokens as they were written."""
        pairs = zip(model.unknowns, laws, strict=True)
        return {unknown.name: substitute(law, self.tokens) for unknown, law in pairs}

    def with_laws(self, model: Model, laws: Sequence[Expr]) -> WrittenSystem:
        """Return the system for reading, with the definitions that it uses."""
        learned = self.laws(model, laws)
        observed = {name: tree for name, tree in self.observed.items() if tree != Name(name)}
        increments = {"increments": model.increments} if model.increments else {}
        needed = self.needed_for(
            chain(*(x.values() for x in (self.equations, learned, self.observed)))
        )
        return WrittenSystem(
            equations=self.equations,
            laws=learned,
            definitions=needed,
            observed=observed,
            **increments,
        )

    def needed_for(
        self, expressions: Iterable[Expr], also: Mapping[str, Expr] = frozendict()
    ) -> dict[str, Expr]:
        """Return the definitions that some expressions use, each after those that it uses.

        `also` holds further names that stand for an expression.
        """
        meanings = {**self.definitions, **also}
        needed: dict[str, Expr] = {}

        def visit(expr: Expr) -> None:
            for name in names(expr):
                if name in meanings and name not in needed:
                    visit(meanings[name])
                    needed[name] = meanings[name]

        for expr in expressions:
            visit(expr)
        return needed
