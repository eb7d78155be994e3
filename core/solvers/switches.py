"""Switches as a solver meets them: each jump in the rates is spread over a step to either side.

Let g be a switching function, and p and m its rates of change with the switch on its upper and on
its lower side. The sign of g gives way to

    s = R + s0 (1 - |R|),   R = z (2 - |z|),   z = g / (h |p or m|) within [-1, 1],

so z counts the steps of length h to the surface g = 0. R integrates a B-spline on the grid of the
steps, so equal steps add up a switch in time exactly, wherever it falls between their stages. That
gives a smooth slope by a threshold or a time.

Where both sides push towards the surface, s0 is the mixture of the two at which g stays as it is.
Near the surface then dg/dt = -2 g/h, which explicit steps take stably, and on it the motion is
Filippov's: friction sticks without creeping. Where g crosses, s0 falls to 0 with the jump in dg/dt.

All of this is written into the program, so no solver is compiled anew for it.
"""

from collections.abc import Collection, Mapping, Sequence

from hode.core.expression.parse import parse
from hode.core.expression.switches import Surfaces
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import Call, Expr, Name, Number, call, names, substitute
from hode.core.solvers.assembler import Assembler

STEP, REACH = "step()", "reach()"  # the names of h where a surface holds, and where it is crossed

# Over switches that act on one another, each of which is found with the others as they stand. A
# second sweep settles all that do not hold at the same time, and adds no code for unrelated ones.
_SWEEPS = 2

_RAMP = [
    # On a surface that neither side pushes towards, a switch is exact, so < differs from <=.
    ("tie", parse("1 - sign(abs(g) - min(p, 0) + max(m, 0))")),
    ("z", call("over", Name("g"), parse("max(width, abs(g))"))),
    ("R", parse("z*(2 - abs(z))")),
]
_PASSIVE = [("width", parse("blur + reach*abs(p)")), *_RAMP, ("s", Name("R"))]  # if p is m
_ACTIVE = [
    ("speed", parse("abs(p) + abs(m) + sign(g)*(abs(p) - abs(m))")),
    ("width", parse("blur + 0.5*speed*(step + (reach - step)*(p*m >= 0))")),
    *_RAMP,
    ("a", parse("m + p")),
    ("b", parse("m - p")),
    ("larger", parse("max(a*a, b*b)")),
    ("s0", call("*", *(call("over", parse(x), Name("larger")) for x in ("a*b", "b*b")))),
    ("s", parse("R + s0*(1 - abs(R) - tie)")),
]
_WIDENED = parse("p - abs(moved - still)"), parse("m + abs(moved - still)")
# A relay that acts only on d2g/dt2 trips ever faster. This width keeps that slower than the steps.
_BENT = parse("blur + 0.5*reach**2*abs(dp - dm)")
_MAGNITUDE = parse("abs(x)")
_INTERPOLATED = parse("(up + down)/2 + s*((up - down)/2) + tie*(on - (up + down)/2)")


def blur_name(state: str) -> str:
    """Return the name of the distance in a state that is added to the width of any switch."""
    return f"blur({state})"


def with_switches_spread(
    assembler: Assembler,
    scope: Mapping[str, int],
    formulas: Sequence[Expr],
    motion: Mapping[str, Expr],
    leeway: Mapping[str, float],
) -> list[int]:
    """Return the registers of some formulas, with their switches spread.

    `motion` has the rate of change of each name that moves. It may use unknowns that are not in
    `scope`, each with the `leeway` within which it is taken to push towards any surface.
    """
    surfaces = Surfaces(scope.keys() - motion.keys())
    formulas = list(map(surfaces.with_sides, formulas))
    motion = {name: surfaces.with_sides(rate) for name, rate in motion.items()}
    sides = surfaces.functions
    motion = {name: _mixed(sides, rate) for name, rate in motion.items()}
    blank = *leeway, *sides, *map(_tie_name, sides)
    scope = {**scope, **dict.fromkeys(blank, assembler.literal(0.0))}
    for side, function in [*sides.items()] * _SWEEPS:
        g = assembler.value(_mixed(sides, function), scope)
        local = _near_surface(assembler, scope, side, g, motion, leeway)
        for name, formula in _PASSIVE if local["p"] == local["m"] else _ACTIVE:
            local[name] = assembler.value(formula, local)
        scope |= {side: local["s"], _tie_name(side): local["tie"]}
    outputs = [assembler.value(_mixed(sides, formula), scope) for formula in formulas]
    assembler.keep_only(outputs)
    return outputs


def _near_surface(
    assembler: Assembler,
    scope: Mapping[str, int],
    side: str,
    g: int,
    motion: Mapping[str, Expr],
    leeway: Mapping[str, float],
) -> dict[str, int]:
    """Return the registers that the formulas for one switch start from."""
    value, (zero, up, down) = assembler.value, map(assembler.literal, (0.0, 1.0, -1.0))
    sides = [{side: sign, _tie_name(side): zero} for sign in (up, down)]

    def gradient(register: int) -> dict[str, int]:
        [[_, *slopes]] = assembler.linearised([register], [scope[name] for name in motion]).tolist()
        return {name: slope for name, slope in zip(motion, slopes, strict=True) if slope != zero}

    def change(slopes: Mapping[str, int], anew: Mapping[str, int]) -> int:
        """Return the register of a rate of change, with some names set anew."""
        return assembler.dot((x, value(motion[n], {**scope, **anew})) for n, x in slopes.items())

    slopes = gradient(g)
    p, m = (change(slopes, one) for one in sides)
    for name, size in leeway.items():
        still, moved = change(slopes, {}), change(slopes, {name: assembler.literal(size)})
        if moved != still:
            p, m = (value(x, {"p": p, "m": m, "moved": moved, "still": still}) for x in _WIDENED)
    blurs = ((x, scope[blur_name(n)]) for n, x in slopes.items() if blur_name(n) in scope)
    blur = assembler.dot((value(_MAGNITUDE, {"x": x}), size) for x, size in blurs)
    local = {"g": g, "p": p, "m": m, "step": scope[STEP], "reach": scope[REACH], "blur": blur}
    if p == m:
        local["dp"], local["dm"] = (change(gradient(p), one) for one in sides)
        local["blur"] = blur if local["dp"] == local["dm"] else value(_BENT, local)
    return local


def _mixed(sides: Collection[str], expr: Expr) -> Expr:
    """Return an expression that is linear in each side, and unchanged where that is 1 or -1."""
    for side in sides:
        expr = _linear_in(side, expr)
    return expr


def _linear_in(side: str, node: Expr) -> Expr:
    """Return a node in which each part that is not linear in a side is interpolated."""
    if not isinstance(node, Call) or not any(holds := [side in names(x) for x in node.args]):
        return node
    product = (node.op == "*" and not all(holds)) or (node.op == "/" and not holds[1])
    if product or node.op in ("+", "-", "neg"):
        return Call(node.op, tuple(_linear_in(side, arg) for arg in node.args))
    up, on, down = (substitute(node, {side: Number(x)}) for x in (1.0, 0.0, -1.0))
    ends = {"up": up, "on": on, "down": down, "s": Name(side), "tie": Name(_tie_name(side))}
    return tidy(substitute(_INTERPOLATED, ends))


def _tie_name(side: str) -> str:
    """Return the name of the flag that a switch has its exact value at zero."""
    return f"tie({side})"
