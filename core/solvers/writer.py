"""A model's formulas as programs, whose inputs are the model's names."""

from collections.abc import Iterable, Mapping, Sequence

from frozendict import frozendict

from hode.core.expression.parse import parse
from hode.core.expression.switches import has_switches
from hode.core.expression.tree import Expr, Name, Number, weight_name, with_subtrees
from hode.core.model.system import TIME, Model
from hode.core.solvers.assembler import Assembler
from hode.core.solvers.program import Program
from hode.core.solvers.switches import REACH, STEP, blur_name, with_switches_spread

# A delayed signal comes in at its lag already. This leaves its value, and gives it a slope by that.
_AT_ITS_LAG = parse("signal + slope*(held - lag)")


def slope_name(signal: str) -> str:
    """Return the name of a signal's rate of change."""
    return f"slope({signal})"


def pace_names(model: Model) -> list[str]:
    """Return the names of the rows of a `Pace`."""
    return [STEP, REACH, *map(slope_name, model.signals), *map(blur_name, model.states)]


class Writer:
    """An assembler, with the registers of a model's names."""

    def __init__(self, model: Model, numbers: int, further_inputs: Iterable[str] = ()) -> None:
        own = [estimate.name for estimate in model.per_experiment]
        inputs = [TIME, *model.signals, *own, *model.states, *further_inputs]
        self.model, self.assembler = model, Assembler(numbers, len(inputs))
        self.scope = dict(zip(inputs, self.assembler.inputs, strict=True))
        self.scope |= {estimate.name: place for place, estimate in enumerate(model.shared)}
        self.scope |= {weight_name(i): x for i, x in enumerate(range(len(model.shared), numbers))}
        states, each = ([self.scope[name] for name in names] for names in (model.states, own))
        self._by = [*states, *self.assembler.numbers, *each]
        self.scope |= {n: self.assembler.value(x, self.scope) for n, x in model.individual.items()}
        self._delayed_inputs = [delay for delay in model.delays if delay.dose is None]
        for delay in self._delayed_inputs:
            if (slope := self.scope.get(slope_name(delay.name))) is not None:
                lag = self.assembler.value(delay.lag, self.scope)
                known = {"signal": self.scope[delay.name], "slope": slope, "lag": lag}
                known["held"] = self.assembler.held(lag)
                self.scope[delay.name] = self.assembler.value(_AT_ITS_LAG, known)

    def exact(self, formulas: Iterable[Expr]) -> list[int]:
        """Return the registers of some formulas."""
        return [self.assembler.value(formula, self.scope) for formula in self._named(formulas)]

    def spread(
        self,
        formulas: Sequence[Expr],
        rates: Sequence[Expr],
        leeway: Mapping[str, float] = frozendict(),
    ) -> list[int]:
        """Return the registers of some formulas, with their switches spread along these rates."""
        if not has_switches(formulas):
            return self.exact(formulas)
        inputs = *self.model.inputs, *(delay.name for delay in self._delayed_inputs)
        motion: dict[str, Expr] = {TIME: Number(1.0)}
        motion |= {name: Name(slope_name(name)) for name in inputs}
        motion |= zip(self.model.states, self._named(rates), strict=True)
        return with_switches_spread(
            self.assembler, self.scope, self._named(formulas), motion, leeway
        )

    def program(
        self, outputs: Sequence[int], linearised: bool, also_by: Iterable[str] = ()
    ) -> Program:
        """Return the program for some registers, and if `linearised` for their slopes."""
        if not linearised:
            return self.assembler.program(outputs)
        by = [*self._by, *(self.scope[name] for name in also_by)]
        return self.assembler.program(self.assembler.linearised(outputs, by))

    def _named(self, formulas: Iterable[Expr]) -> list[Expr]:
        """Return some formulas with a name for each delayed signal."""
        named: dict[Expr, Expr] = {delay.node: Name(delay.name) for delay in self.model.delays}
        return [with_subtrees(formula, named) if named else formula for formula in formulas]
