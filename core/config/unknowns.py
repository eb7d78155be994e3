"""The entries of `model.unknown`: what each may depend on, and what the user knows about it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from hode.core.config.document import Document, Key
from hode.core.config.scope import Scope
from hode.core.config.sections.model import UnknownSection
from hode.core.errors import suggestion
from hode.core.expression.parse import NAME, ExpressionError, parse
from hode.core.expression.text import to_text
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import (
    FUNCTIONS,
    Call,
    Expr,
    Name,
    Number,
    names,
    substitute,
    weight_name,
)
from hode.core.model.system import FAMILIES, OPERATORS, TIME, Quantity, Unknown, Vocabulary

SIGNS = {None: 0, "negative": 1, "positive": -1}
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
    families, user_tokens, own_motifs = _tokens(
        scope, (*key, "tokens"), section, arguments, allowed
    )
    arguments |= dict(user_tokens)
    vocabulary = Vocabulary(
        (*families, "coordinates"),
        section.power or (Vocabulary().power if "polynomial" in families else 1),
        tuple(token.name for token in user_tokens),
        allowed_operators(scope.document, (*key, "operators"), section.operators, families),
        vanishing(scope.document, (*key, "zero_when"), section.zero_when, arguments),
        own_motifs,
    )
    return Unknown(name, tuple(arguments), vocabulary, SIGNS[section.never]), arguments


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
) -> tuple[list[str], list[Quantity], tuple[Expr, ...]]:
    """Return an unknown's families of tokens, without `coordinates`, and the user's tokens.

    Those with free constants come separately.
    """
    listed = FAMILIES if section.tokens is None else section.tokens
    within = {name for formula in arguments.values() for name in names(formula)}
    user_tokens, own_motifs = [], []
    for text in (text for text in listed if text not in (*FAMILIES, *arguments)):
        if NAME.fullmatch(text) and text not in scope.kinds:
            cause = f"'{text}' is not a family of tokens. {suggestion(text, FAMILIES)}"
            raise scope.document.error(key, cause)
        if motif := read_motif(scope, key, text, partial(_in_law, scope, arguments)):
            own_motifs.append(motif)
            continue
        formula = scope.restricted(key, text, allowed, "a token may not hold an unknown")
        for name in names(formula):
            if name not in within and scope.kinds.get(name) != "a parameter":
                cause = f"'{text}' uses {name}, which the unknown may not depend on"
                raise scope.document.error(key, cause)
        if within.isdisjoint(names(formula)):
            raise scope.document.error(key, "a constant term is always among the candidates")
        user_tokens.append(Quantity(token_name(formula), formula))
    families = [f for f in FAMILIES if f in listed and f != "coordinates"]
    return families, list(dict.fromkeys(user_tokens)), tuple(own_motifs)


def _is_factor(name: str, tree: Expr) -> bool:
    """Whether a name only multiplies or divides the rest of a tree."""
    if isinstance(tree, Call) and tree.op in ("*", "/"):
        return all(_is_factor(name, part) for part in tree.args if name in names(part))
    return tree == Name(name)


def read_motif(
    scope: Scope, key: Key, text: str, meaning: Callable[[Key, str], Expr]
) -> Expr | None:
    """Return a token with its free constants named by `weight_name`, or None if it has none.

    Those are the names that stand for nothing else. The others get their `meaning`.
    """
    [tree] = read_candidates(scope.document, key, [text], lambda _, name: Name(name))
    if not (constants := [name for name in names(tree) if not scope.knows(name)]):
        return None
    if len(constants) == 1 and _is_factor(constants[0], tree):
        return None  # a term has a coefficient anyway, so this is rather a misspelt variable
    meanings = {name: meaning(key, name) for name in names(tree) if name not in constants}
    if all(isinstance(value, Number) for value in meanings.values()):
        hint = suggestion(constants[0], scope.kinds)
        raise scope.document.error(key, f"'{text}' holds no variable, only free constants. {hint}")
    return substitute(tree, meanings | {n: Name(weight_name(i)) for i, n in enumerate(constants)})


def allowed_operators(
    document: Document, key: Key, stated: Sequence[str] | None, families: Sequence[str]
) -> tuple[str, ...]:
    """Return the operators that the user allows and that one of the families can use."""
    listed = [op.replace("^", "**") for op in stated or ()]
    for op in listed:
        if op not in (*_ALWAYS, *OPERATORS):
            cause = f"'{op}' is not an operator of laws. {suggestion(op, (*_ALWAYS, *OPERATORS))}"
            raise document.error(key, cause)
    possible = {op for family in families for op in _OF_FAMILY.get(family, ())}
    wanted = OPERATORS if stated is None else listed
    return tuple(op for op in OPERATORS if op in possible and op in wanted)


def vanishing(
    document: Document, key: Key, listed: Sequence[str], arguments: Mapping[str, Expr]
) -> tuple[tuple[str, ...], ...]:
    """Return the `zeros` of a vocabulary, for the names at which a law is stated to vanish."""
    return tuple(_vanishing(document, key, name, arguments) for name in listed)


def _vanishing(
    document: Document, key: Key, name: str, arguments: Mapping[str, Expr]
) -> tuple[str, ...]:
    """Return the arguments that are zero where `name` is, beginning with itself."""
    zero = Number(0.0)
    others = [
        a for a, formula in arguments.items() if tidy(substitute(formula, {name: zero})) == zero
    ]
    itself = [name] if name in arguments else []
    if not (found := tuple(dict.fromkeys(itself + others))):
        cause = f"'{name}' is not among the unknown's arguments. {suggestion(name, arguments)}"
        raise document.error(key, cause)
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
    key, texts = ("model", "unknown", unknown.name, "candidates"), getattr(entry, "candidates", ())
    return read_candidates(scope.document, key, texts, partial(_in_law, scope, unknown.arguments))


def _in_law(scope: Scope, arguments: Collection[str], key: Key, name: str) -> Expr:
    """Return what a name stands for beside free constants: itself, or a fixed number."""
    if name in arguments or not scope.knows(name):
        return Name(name)
    if isinstance(value := scope.read(key, name), Number):
        return value
    cause = f"'{name}' is no argument of {key[2]}, and stands elsewhere in the model"
    raise scope.document.error(key, f"{cause}; free constants need names of their own")
