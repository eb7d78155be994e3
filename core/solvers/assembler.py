"""Expression trees to programs, with their derivatives by reverse accumulation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from hode.core.expression.tree import COMPARISONS, Call, Expr, Name, Number
from hode.core.solvers.program import OPERATIONS, Program

_CODES = {op: code for code, op in enumerate(OPERATIONS)}
# Programs of one capacity share their compilation, but every run starts with a copy of all
# registers. So there are at least so many, and so many for each number; twice that with slopes.
_LEAST_REGISTERS, _REGISTERS_PER_NUMBER = 64, 2
_INSTRUCTIONS_PER_REGISTER = 4
_MOST_FACTORS = 100  # of a whole power that is multiplied out

Instruction = tuple[str, int, int, int]  # an operation, and the registers a, b and c


class Assembler:
    """A program as it is written. A register is known by its number."""

    def __init__(self, numbers: int, inputs: int) -> None:
        """Reserve registers for so many fitted numbers and inputs."""
        self.numbers, self.inputs = range(numbers), range(-inputs, 0)
        self._start = [0.0] * numbers
        self._registers: dict[Instruction | float, int] = {}
        self._code: dict[int, Instruction] = {}  # by the target
        self._held: set[int] = set()
        self._forgotten: set[int] = set()
        self._zero, self._one, self._minus = map(self.literal, (0.0, 1.0, -1.0))

    def value(self, node: Expr, scope: Mapping[str, int]) -> int:
        """Return the register of an expression, given those of its names."""
        match node:
            case Name(name):
                return scope[name]
            case Number(value):
                return self.literal(value)
            case Call("**", (base, Number(power))) if power % 1 == 0 and abs(power) < _MOST_FACTORS:
                return self._power(self.value(base, scope), int(power))
            case Call("+", (left, Call("*", factors))):
                return self._emit("*", *(self.value(part, scope) for part in (*factors, left)))
        a, b = self.value(node.args[0], scope), self._zero
        if len(node.args) > 1:
            b = self.value(node.args[1], scope)
        if node.op == "neg":
            return self._emit("*", a, self._minus)
        if node.op in ("+", "-"):
            return self._emit("*", b, self._one if node.op == "+" else self._minus, a)
        if node.op in COMPARISONS:
            lower, upper = (a, b) if "<" in node.op else (b, a)
            ahead = self._emit("sign", self._emit("*", lower, self._minus, upper))
            if "=" in node.op:
                return self._emit("min", self._emit("*", ahead, self._one, self._one), self._one)
            return self._emit("max", ahead)
        return self._emit(node.op, a, b)

    def dot(self, pairs: Iterable[tuple[int, int]]) -> int:
        """Return the register of the sum of the products of some pairs of registers."""
        total = self._zero
        for a, b in pairs:
            total = self._emit("*", a, b, total)
        return total

    def held(self, register: int) -> int:
        """Return the register of a copy that has no slopes."""
        self._held.add(copy := self._emit("max", register, register))
        return copy

    def keep_only(self, outputs: Sequence[int]) -> None:
        """Forget the instructions that these registers do not need."""
        needed = set(outputs)
        for target, instruction in reversed(list(self._code.items())):
            if target in needed:
                needed.update(instruction[1:])
            else:
                del self._code[target], self._registers[instruction]
                self._forgotten.add(target)

    def linearised(self, outputs: Sequence[int], by: Sequence[int]) -> np.ndarray:
        """Return a row for each output: its register, then those of its slopes `by` others."""
        code, rows = list(self._code.items())[::-1], []
        varying = set(by)
        for target, (_, *operands) in reversed(code):
            if not (varying.isdisjoint(operands) or target in self._held):
                varying.add(target)
        for output in outputs:
            adjoints = {output: self._one}
            for target, instruction in code:
                if target in adjoints and target in varying:
                    for operand, slope in self._slopes(target, instruction, varying):
                        so_far = adjoints.get(operand, self._zero)
                        adjoints[operand] = self._emit("*", adjoints[target], slope, so_far)
            rows.append([output, *(adjoints.get(place, self._zero) for place in by)])
        return np.reshape(rows, (len(outputs), 1 + len(by)))

    def program(self, outputs: Sequence[int] | np.ndarray) -> Program:
        """Return the program as written so far, with these outputs."""
        outputs = np.asarray(outputs, int)
        places, used = self._allocated(outputs.ravel().tolist())
        needed = max(
            used + len(self.inputs),
            outputs.ndim * max(_LEAST_REGISTERS, _REGISTERS_PER_NUMBER * len(self.numbers)),
            -(-len(self._code) // _INSTRUCTIONS_PER_REGISTER),
        )
        registers = np.zeros(1 << (needed - 1).bit_length())
        where = np.array([*places, *range(len(registers) - len(self.inputs), len(registers))])
        constant = self._constants()
        registers[where[constant]] = np.take(self._start, constant)
        code = np.zeros((_INSTRUCTIONS_PER_REGISTER * len(registers), 5), np.uint32)
        rows = [(a, b, c, target) for target, (_, a, b, c) in self._code.items()]
        code[: len(rows), 0] = [_CODES[op] for op, *_ in self._code.values()]
        code[: len(rows), 1:] = where[np.array(rows, int).reshape(-1, 4)]
        return Program(code, np.uint32(len(rows)), registers, where[outputs].astype(np.uint32))

    def _allocated(self, outputs: list[int]) -> tuple[list[int], int]:
        """Return the program's register for each one here, and how many that takes.

        A result takes the place of one that nothing reads any more.
        """
        last_read = {x: target for target, (_, *operands) in self._code.items() for x in operands}
        last_read |= dict.fromkeys(outputs, -1)
        fresh = count()
        places = [0] * len(self._start)
        for constant in self._constants():
            places[constant] = next(fresh)
        free: list[int] = []
        for target, (_, *operands) in self._code.items():
            free += [places[x] for x in {*operands} if x in self._code and last_read[x] == target]
            places[target] = free.pop() if free else next(fresh)
        return places, next(fresh)

    def _constants(self) -> list[int]:
        """Return the registers of the fitted numbers and the literals."""
        written = self._code.keys() | self._forgotten
        return [place for place in range(len(self._start)) if place not in written]

    def literal(self, value: float) -> int:
        """Return the register that holds a constant."""
        if value not in self._registers:
            self._registers[value] = len(self._start)
            self._start.append(value)
        return self._registers[value]

    def _emit(self, op: str, a: int, b: int | None = None, c: int | None = None) -> int:
        """Return the register of `op(a, b) + c`, and write that instruction if it is new."""
        b, c = self._zero if b is None else b, self._zero if c is None else c
        if op == "*" and c == self._zero and self._one in (a, b):
            return b if a == self._one else a
        if (target := self._registers.get(instruction := (op, a, b, c))) is None:
            target = self._registers[instruction] = len(self._start)
            self._code[target] = instruction
            self._start.append(0.0)
        return target

    def _power(self, base: int, power: int) -> int:
        """Return the register of a whole power, by repeated squaring."""
        if power < 0:
            return self._emit("/", self._one, self._power(base, -power))
        if power == 0:
            return self._one
        half = self._power(base, power // 2)
        return self._emit("*", self._emit("*", half, half), base if power % 2 else self._one)

    def _slopes(
        self, target: int, instruction: Instruction, varying: set[int]
    ) -> Iterator[tuple[int, int]]:
        """Yield each operand that varies, with the register of the result's slope by it."""
        op, a, b, c = instruction
        if c in varying:
            yield c, self._one
        if a in varying and op != "sign":
            yield a, self._by_first(op, a, b, target)
        if b in varying:
            yield b, self._by_second(op, a, b, target)

    def _by_first(self, op: str, a: int, b: int, result: int) -> int:
        """Return the slope by `a`. Only a product is ever written with something added to it."""
        emit, one, minus = self._emit, self._one, self._minus
        match op:
            case "*":
                return b
            case "/" | "over" | "times log":
                return emit(op, one, b)
            case "**":
                return emit("over", emit("*", b, result), a)
            case "min" | "max":  # a tie is shared
                ahead = emit("sign", emit("*", b, minus, a))
                return emit("*", ahead, self.literal(0.5 if op == "max" else -0.5), self._half)
            case "cos":
                return emit("*", emit("sin", a), minus)
            case "tan":
                return emit("*", result, result, one)
            case "tanh":
                return emit("*", emit("*", result, minus), result, one)
            case "exp":
                return result
            case "log":
                return emit("/", one, a)
            case "sqrt":
                return emit("over", self._half, result)
        return emit({"sin": "cos", "sinh": "cosh", "cosh": "sinh", "abs": "sign"}[op], a)

    def _by_second(self, op: str, a: int, b: int, result: int) -> int:
        """Return the slope by `b`."""
        if op in ("/", "over"):
            return self._emit(op, self._emit("*", result, self._minus), b)
        if op == "times log":
            return self._emit("over", a, b)
        if op == "**":
            return self._emit("times log", result, a)
        return self._by_first(op, b, a, result)

    @property
    def _half(self) -> int:
        """The register of 1/2."""
        return self.literal(0.5)
