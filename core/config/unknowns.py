"""The entries of `model.unknown`: what each may depend on, and what the user knows about it."""

from collections.abc import Callable, Collection, Mapping, Sequence

from hode.core.config.document import Document, Key
from hode.core.config.scope import Scope
from hode.core.config.sections.model import UnknownSection
from hode.core.errors import suggestion
from hode.core.expression.parse import NAME, ExpressionError, parse
from hode.core.expression.text import to_text
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import FUNCTIONS, Call, Expr, Name, Number, names, substitute
from hode.core.model.system import FAMILIES, OPERATORS, TIME, Quantity, Unknown, Vocabulary

_SIGNS = {None: 0, "negative": 1, "positive": -1}
_ALWAYS = ("+", "-", "*")
_OF_FAMILY = {
    "trigonometric": ("sin", "cos"),
    "rational": ("/", "**"),
    "exponential": ("exp", "log", "tanh", "/"),
    "roots": ("sqrt", "abs", "**"),
    "switches": ("sign", "min", "max"),
    "free-form": OPERATORS,
}


def resolve_unknown(
    scope: Scope, name: str, entry: UnknownSection | list[str], allowed: Collection[str]
) -> tuple[Unknown, dict[str, Expr]]:
    """Return an unknown, and the formula of each of its arguments.

    The user's tokens are further arguments.
    """
    key: Key = ("model", "unknown", name)
    section = entry if isinstance(entry, UnknownSection) else UnknownSection(of=entry)
    arguments = {text: _argument(scope, key, text, allowed) for text in section.of}
    families, user_tokens = _tokens(scope, (*key, "tokens"), section, arguments, allowed)
    arguments |= dict(user_tokens)
    vocabulary = Vocabulary(
        (*families, "coordinates"),
        section.power or (Vocabulary().power if "polynomial" in families else 1),
        tuple(token.name for token in user_tokens),
        _operators(scope, (*key, "operators"), section, families),
        tuple(_vanishing(scope, (*key, "zero_when"), n, arguments) for n in section.zero_when),
    )
    return Unknown(name, tuple(arguments), vocabulary, _SIGNS[section.never]), arguments


def token_name(formula: Expr) -> str:
    """Return the name of a user's token: its text, in brackets where a factor needs them."""
    bare = isinstance(formula, Name) or (isinstance(formula, Call) and formula.op in FUNCTIONS)
    return to_text(formula) if bare and formula != Name(TIME) else f"({to_text(formula)})"


def _argument(scope: Scope, key: Key, name: str, allowed: Collection[str]) -> Expr:
    """Return the formula of a name that an unknown may depend on."""
    kind = scope.kinds.get(name)
    if kind in ("a parameter", "an unknown") or not NAME.fullmatch(name):
        cause = f"'{name}' is not a state, a definition, an input, a column or the time"
        raise scope.document.error(key, cause)
    return scope.restricted(key, name, allowed, "an unknown may not depend on an unknown")


def _tokens(
    scope: Scope,
    key: Key,
    section: UnknownSection,
    arguments: Mapping[str, Expr],
    allowed: Collection[str],
) -> tuple[list[str], list[Quantity]]:
    """Return an unknown's families of tokens, without `coordinates`, and the user's tokens."""
    listed = FAMILIES if section.tokens is None else section.tokens
    within = {name for formula in arguments.values() for name in names(formula)}
    user_tokens = []
    for text in (text for text in listed if text not in (*FAMILIES, *arguments)):
        if NAME.fullmatch(text) and text not in scope.kinds:
            cause = f"'{text}' is not a family of tokens. {suggestion(text, FAMILIES)}"
            raise scope.document.error(key, cause)
        formula = scope.restricted(key, text, allowed, "a token may not hold an unknown")
        for name in names(formula):
            if name not in within and scope.kinds.get(name) != "a parameter":
                cause = f"'{text}' uses {name}, which the unknown may not depend on"
                raise scope.document.error(key, cause)
        if within.isdisjoint(names(formula)):
            raise scope.document.error(key, "a constant term is always among the candidates")
        user_tokens.append(Quantity(token_name(formula), formula))
    families = [f for f in FAMILIES if f in listed and f != "coordinates"]
    return families, list(dict.fromkeys(user_tokens))


def _operators(
    scope: Scope, key: Key, section: UnknownSection, families: list[str]
) -> tuple[str, ...]:
    """Return the operators that the user allows and that one of the families can use."""
    listed = [op.replace("^", "**") for op in section.operators or ()]
    for op in listed:
        if op not in (*_ALWAYS, *OPERATORS):
            cause = f"'{op}' is not an operator of laws. {suggestion(op, (*_ALWAYS, *OPERATORS))}"
            raise scope.document.error(key, cause)
    possible = {op for family in families for op in _OF_FAMILY.get(family, ())}
    wanted = OPERATORS if section.operators is None else listed
    return tuple(op for op in OPERATORS if op in possible and op in wanted)


def _vanishing(scope: Scope, key: Key, name: str, arguments: Mapping[str, Expr]) -> tuple[str, ...]:
    """Return the arguments that are zero where `name` is, beginning with itself."""
    zero = Number(0.0)
    others = [
        a for a, formula in arguments.items() if tidy(substitute(formula, {name: zero})) == zero
    ]
    itself = [name] if name in arguments else []
    if not (found := tuple(dict.fromkeys(itself + others))):
        cause = f"'{name}' is not among the unknown's arguments. {suggestion(name, arguments)}"
        raise scope.document.error(key, cause)
    return found


def read_candidates(
    document: Document, key: Key, texts: Sequence[str], meaning: Callable[[Key, str], Expr]
) -> tuple[Expr, ...]:
    """Return the user's candidate laws, with the `meaning` of each name in them."""
    trees = []
    for index, text in enumerate(texts):
        try:
            tree = parse(text)
        except ExpressionError as error:
            raise document.error((*key, index), str(error)) from None
        trees.append(substitute(tree, {name: meaning((*key, index), name) for name in names(tree)}))
    return tuple(trees)


def resolve_candidates(
    scope: Scope, unknown: Unknown, entry: UnknownSection | list[str]
) -> tuple[Expr, ...]:
    """Return an unknown's candidates. A name that is not declared is a constant to be fitted."""

    def meaning(key: Key, name: str) -> Expr:
        if name in unknown.arguments or name not in (*scope.kinds, *scope.columns, TIME, "pi"):
            return Name(name)
        if isinstance(value := scope.read(key, name), Number):
            return value
        cause = f"'{name}' is no argument of {unknown.name}, and stands elsewhere in the model"
        cause += "; a candidate's constants need names of their own"
        raise scope.document.error(key, cause)

    key = "model", "unknown", unknown.name, "candidates"
    return read_candidates(scope.document, key, getattr(entry, "candidates", ()), meaning)
