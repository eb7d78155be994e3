"""Expression tree to LaTeX, with terms in the order that their author gave them."""

import re
import unicodedata

from hode.core.expression.tree import DELAY, TIME, Call, Expr, Name, Number

_SUM, _SIGNED, _PRODUCT, _POWER, _ATOM = range(5)
_LETTERS = """
alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon
phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega
"""
_GREEK = set(_LETTERS.split())
_WRAPPERS = {"sqrt": r"\sqrt{%s}", "abs": r"\left|%s\right|"}
_RELATIONS = {"<": "<", "<=": r"\leq", ">": ">", ">=": r"\geq"}
_SUBSCRIPTED = re.compile(r"([^_0-9]+)(?:([0-9]+)|_([^_]+))")


def to_latex(expr: Expr, digits: int) -> str:
    """Return an expression as LaTeX, with numbers to `digits` significant digits."""
    return _render(expr, digits)[0]


def summands(expr: Expr, digits: int) -> list[str]:
    """Return the LaTeX of each term with its sign. A long line may break between them."""
    pieces = []
    while isinstance(expr, Call) and expr.op in ("+", "-"):
        pieces.append(f"{expr.op} {_operand(expr.args[1], _PRODUCT, digits)}")
        expr = expr.args[0]
    return [to_latex(expr, digits), *reversed(pieces)]


def symbol(name: str) -> str:
    """Return a name as LaTeX.

    `k_on` and `x1` get subscripts, and a Greek letter may be spelt out or typed.
    """
    if parts := _SUBSCRIPTED.fullmatch(name):
        return f"{_word(parts[1])}_{{{parts[2] or _word(parts[3])}}}"
    return _word(name)


def _word(word: str) -> str:
    """Return a word as LaTeX: a single letter as it is, and several letters upright."""
    letters = ["\\" + word] if word in _GREEK else list(map(_letter, word))
    if len(letters) == 1:
        return letters[0]
    return rf"\mathrm{{{''.join(f'{{{c}}}' if len(c) > 2 else c for c in letters)}}}"


def _letter(letter: str) -> str:
    """Return one character as LaTeX."""
    described = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "")
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", described):
        spelt = greek[2].lower().replace("lamda", "lambda")
        spelt = spelt.title() if greek[1] == "CAPITAL" else spelt
        if spelt in _GREEK:
            return "\\" + spelt
    if letter == "_":
        return r"\_"
    return letter if letter.isascii() else rf"\text{{{letter}}}"


def _operand(node: Expr, least: int, digits: int) -> str:
    """Return an operand as LaTeX, in brackets if its precedence is below `least`."""
    text, binding = _render(node, digits)
    return text if binding >= least else rf"\left({text}\right)"


def _render(expr: Expr, digits: int) -> tuple[str, int]:
    """Return the LaTeX of an expression, and its precedence."""
    match expr:
        case Number(value):
            text, _, power = f"{value:.{digits}g}".partition("e")
            text += rf" \times 10^{{{int(power)}}}" if power else ""
            return text, _SIGNED if value < 0 else _PRODUCT if power else _ATOM
        case Name(name):
            return symbol(name), _ATOM
        case Call("+" | "-"):
            return " ".join(summands(expr, digits)), _SUM
        case Call("*", (left, right)):
            first, second = _operand(left, _SIGNED, digits), _operand(right, _PRODUCT, digits)
            space = r" \cdot " if second[0].isdigit() else r"\,"
            return first + space + second, _SIGNED if first[0] == "-" else _PRODUCT
        case Call("/", (above, below)):
            return rf"\frac{{{to_latex(above, digits)}}}{{{to_latex(below, digits)}}}", _POWER
        case Call("**", (base, exponent)):
            return f"{_operand(base, _ATOM, digits)}^{{{to_latex(exponent, digits)}}}", _POWER
        case Call(op, (left, right)) if op in _RELATIONS:  # in Iverson's brackets
            relation = f"{to_latex(left, digits)} {_RELATIONS[op]} {to_latex(right, digits)}"
            return rf"\left[{relation}\right]", _ATOM
        case Call(op, (signal, lag)) if op == DELAY:
            earlier = to_latex(Call("-", (Name(TIME), lag)), digits)
            return rf"{to_latex(signal, digits)}\left({earlier}\right)", _POWER
        case Call("neg", (negated,)):
            return f"-{_operand(negated, _PRODUCT, digits)}", _SIGNED
    inside = ", ".join([to_latex(arg, digits) for arg in expr.args])
    function = r"\mathrm{sign}" if expr.op == "sign" else "\\" + expr.op
    return _WRAPPERS.get(expr.op, function + r"\left(%s\right)") % inside, _POWER
